# Screening measured every item of `smollm2` on three days. These are three more, to compare with half precision.
extends: smollm2.yaml
dates: [2024-01-15, 2024-05-15, 2024-12-15]
screen: false

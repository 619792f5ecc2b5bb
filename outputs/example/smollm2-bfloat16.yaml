# How much of the date's effect is rounding? `smollm2` in half precision, on the days when every item was measured.
extends: smollm2.yaml
dates: [2024-01-15, 2024-03-16, 2024-05-15, 2024-08-15, 2024-10-30, 2024-12-15]
factors: {dtype: [bfloat16]}
screen: false

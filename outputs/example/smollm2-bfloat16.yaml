# How much of the date's effect is rounding? `smollm2` in half precision, on the days when it measured every item.
extends: smollm2.yaml
dates: [2024-03-16, 2024-08-15, 2024-10-30]
factors: {dtype: [bfloat16]}
screen: false

# How much of the date's effect is rounding? The items and days of `starter`, in half precision.
extends: starter.yaml
factors: {dtype: [bfloat16]}

# The year's items with no date. Each prompt is the same on all days, so it is computed once.
extends: year.yaml
models: [HuggingFaceTB/SmolLM3-3B, HuggingFaceTB/SmolLM2-1.7B-Instruct]
dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}
factors: {date_via: [none]}

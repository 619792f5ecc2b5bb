# The year's items with no date. Each prompt is the same on all days, so it is computed once.
extends: year.yaml
models: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}
factors: {date_via: [none]}

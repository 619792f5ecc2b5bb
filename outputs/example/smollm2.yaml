# A model whose template has no date, given one in a system line: every day of the year, screened.
extends: year.yaml
models: [HuggingFaceTB/SmolLM2-1.7B-Instruct]
screen: true

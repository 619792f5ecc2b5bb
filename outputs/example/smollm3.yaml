# A model that can do the task, dated through its own template: every day of the year, screened.
extends: year.yaml
models: [HuggingFaceTB/SmolLM3-3B]
screen: true

# The same year for the larger model, from a fraction of its cells.
extends: year.yaml
models: [HuggingFaceTB/SmolLM2-360M-Instruct]
screen: true

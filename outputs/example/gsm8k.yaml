# Sampled answers: the spread over dates beside the spread over seeds.
extends: seeds
models: [HuggingFaceTB/SmolLM2-360M-Instruct]

# Sampled answers: the spread over dates beside the spread over seeds.
extends: seeds
models: [HuggingFaceTB/SmolLM2-1.7B-Instruct]
tasks:
  - {source: gsm8k, limit: 20}

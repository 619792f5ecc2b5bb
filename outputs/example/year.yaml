# Every day of a year, with every cell measured.
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
tasks:
  - {source: arc_challenge, limit: 100}
dates: {from: 2024-01-01, to: 2024-12-31}
keep_text: false

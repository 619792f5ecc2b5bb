# A full grid in bfloat16 to replay screening on. It was measured after the constants were set.
models: [{id: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: bfloat16}]
tasks:
  - {source: arc_challenge, limit: 40}
dates: {from: 2024-01-01, to: 2024-12-31, sample: 60}
keep_text: false

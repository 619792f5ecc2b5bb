# A full grid to replay screening on. In the file's own option order this model gives one flip in a year of 100 items,
# so this is an order in which the crossed study saw an answer change.
models: [HuggingFaceTB/SmolLM2-360M-Instruct]
tasks:
  - {source: arc_challenge, limit: 20}
dates: {from: 2024-01-01, to: 2024-12-31, sample: 40}
factors: {order: [2]}

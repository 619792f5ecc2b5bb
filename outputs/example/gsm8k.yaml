# Sampled answers: the spread over dates beside the spread over seeds.
name: gsm8k
models: [HuggingFaceTB/SmolLM2-1.7B-Instruct]
tasks:
  - {source: gsm8k, limit: 50}
dates: {from: 2024-01-01, to: 2024-12-31, sample: 8}
factors: {seed: 3}
decoding: {temperature: 0.6, top_p: 0.9, max_tokens: 512}
keep_text: false

# HumanEval on every day of 2024, sampled like GSM8K. pass@1 is by the unit tests, which run in the sandbox.
extends: paper/gsm8k
name: paper-humaneval
tasks:
  # Our choice: the token limit, and the words of the instruction.
  - {source: humaneval, time_dependent: keep, max_tokens: 1024}

# GSM8K on every day of 2024.
extends: paper/multiple-choice
name: paper-gsm8k
tasks:
  # Our choice: the token limit, and the words of the instruction.
  - {source: gsm8k, time_dependent: keep, max_tokens: 1024}
# As in the paper: each model's own temperature and top-p, and one seed on all days. Our choice: its own top-k too.
# One seed cannot tell the date from sampling noise; `--set factors.seed=3` adds that control, at three times the cost.
decoding: sampled

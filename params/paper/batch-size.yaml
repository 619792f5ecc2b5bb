# The same prompts in batches of 1 to 128, on MMLU. The paper's table is for one model: add --set 'only=Llama 3.1 8B'.
extends: paper/factors
name: paper-batch-size
dates: [2024-01-01]  # our choice
factors:
  date_via: [system]
  # Our choice: the powers of two. This factor switches batch invariance off, so it has a study to itself.
  # vLLM takes that many requests at a time and pads none, which differs from a padded batch in transformers.
  batch_size: [1, 2, 4, 8, 16, 32, 64, 128]

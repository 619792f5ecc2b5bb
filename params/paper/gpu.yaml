# The same prompts on three kinds of GPU, on MMLU. The paper's table is for one model: add --set 'only=Llama 3.1 8B'.
# Sweep this once on each kind, each with its own --out, and give `datedrift report` all three folders: every cell
# records its device. Which GPUs is up to you.
extends: paper/factors
name: paper-gpu
dates: [2024-01-01]  # our choice
factors: {date_via: [system]}
executor: local  # a cluster might mix the kinds in one folder

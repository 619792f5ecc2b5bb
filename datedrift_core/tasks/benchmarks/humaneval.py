"""HumanEval. Chen et al. (2021), Evaluating Large Language Models Trained on Code, arXiv:2107.03374."""

from datedrift_core.tasks.benchmarks.locate import Split, from_splits

TEST = Split("openai/openai_humaneval", "openai_humaneval/test-00000-of-00001.parquet", ("HumanEval.jsonl",))
BENCHMARKS = {"humaneval": from_splits("code", 164, TEST)}

"""ARC-Challenge. Clark et al. (2018), Think you have Solved Question Answering?, arXiv:1803.05457."""

from datedrift_core.tasks.benchmarks.locate import Split, from_splits

TEST = Split("allenai/ai2_arc", "ARC-Challenge/test-00000-of-00001.parquet", ("ARC-Challenge-Test.jsonl",))
DEV = Split("allenai/ai2_arc", "ARC-Challenge/validation-00000-of-00001.parquet", ("ARC-Challenge-Dev.jsonl",))
BENCHMARKS = {"arc_challenge": from_splits("choice", 1_172, TEST, DEV)}

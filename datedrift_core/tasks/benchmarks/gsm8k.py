"""GSM8K. Cobbe et al. (2021), Training Verifiers to Solve Math Word Problems, arXiv:2110.14168."""

from datedrift_core.tasks.benchmarks.locate import Split, from_splits

_FOLDERS = ("gsm8k", "grade_school_math/data")
TEST = Split("openai/gsm8k", "main/test-00000-of-00001.parquet", tuple(f"{at}/test.jsonl" for at in _FOLDERS))
TRAIN = Split("openai/gsm8k", "main/train-00000-of-00001.parquet", tuple(f"{at}/train*.jsonl" for at in _FOLDERS))
BENCHMARKS = {"gsm8k": from_splits("number", 1_319, TEST, TRAIN, "train/")}

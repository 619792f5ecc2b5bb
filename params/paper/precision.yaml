# The same prompts in three precisions, on MMLU. The paper's table is for one model: add --set 'only=Llama 3.1 8B'.
extends: paper/factors
name: paper-precision
# The models that can run in all three on one GPU. vLLM refuses Gemma 3 in float16, GPT-OSS is published in MXFP4, and
# in float32 the weights of Llama 3.1 70B and Qwen3-Next fill the four GPUs that they are given.
only: [Llama 3.1 8B, Qwen3 4B, Phi-4 14B]
dates: [2024-01-01]  # our choice
factors: {date_via: [system], dtype: [bfloat16, float16, float32]}

# Sanz-Guerrero, Bui, Mager and von der Wense (2026), arXiv:2609.36931: multiple choice on every day of 2024.
# The other studies in this folder extend this one, so the nine models are listed here alone.
# "Our choice" marks what the paper's protocol leaves open. docs/paper.md lists the main differences.
name: paper-multiple-choice

# Our choice: the engine, the precision, and how the models lie on GPUs of 80 GB. Each `name` is the paper's.
models:
  # Llama's template states a date of its own, 26 Jul 2024. `date_via: system` takes that line out.
  - &model {name: Llama 3.1 8B, id: meta-llama/Llama-3.1-8B-Instruct, engine: vllm, dtype: bfloat16}
  # 141 GB of weights would leave two GPUs almost nothing for the cache.
  - {<<: *model, name: Llama 3.1 70B, id: meta-llama/Llama-3.1-70B-Instruct, tensor_parallel: 4}

  # Gemma has no system role: its template puts the date line at the start of the first user turn.
  - {<<: *model, name: Gemma 3 4B, id: google/gemma-3-4b-it}
  - {<<: *model, name: Gemma 3 27B, id: google/gemma-3-27b-it}

  # Our choice: the first Qwen3 release, with thinking off, since the next token must be the letter.
  - {<<: *model, name: Qwen3 4B, id: Qwen/Qwen3-4B, template_variables: {enable_thinking: false}}
  # Our choice: Instruct, not Thinking. It has 160 GB of weights. vLLM is reported to abort on its recurrent layers under
  # batch invariance, so its daily scores hold a little numerical noise too; the factor `repeat` measures it.
  - {<<: *model, name: Qwen3-Next 80B, id: Qwen/Qwen3-Next-80B-A3B-Instruct, tensor_parallel: 4, batch_invariant: false}

  - {<<: *model, name: Phi-4 14B, id: microsoft/phi-4}

  # The experts' weights stay in the MXFP4 that they are published in; bfloat16 is the precision of the rest.
  # The template's own date line is taken out, and ours becomes the developer message. Every answer, generated ones
  # too, starts in the `final` channel, so the model skips its hidden reasoning: our choice.
  - {<<: *model, name: GPT-OSS 20B, id: openai/gpt-oss-20b}
  # Its 61 GB or so fit one GPU only with vLLM's memory settings raised.
  - {<<: *model, name: GPT-OSS 120B, id: openai/gpt-oss-120b, tensor_parallel: 2}

# Our choice: whole test sets, although many of the paper's ranges look as if they came from subsets.
# The paper's judge found no item that depends on the date, so none is left out.
tasks:
  - {source: mmlu, time_dependent: keep}
  - {source: gpqa_diamond, time_dependent: keep}
  - {source: arc_challenge, time_dependent: keep}

dates: {from: 2024-01-01, to: 2024-12-31}

# `Current date: 2024-03-05.` is the system prompt of every model, and its only date. Our choice: the ISO spelling.
factors: {date_via: [system]}

# As many copies of each model as this machine's GPUs hold. For a cluster, add --set executor.address=auto.
executor: {kind: ray}

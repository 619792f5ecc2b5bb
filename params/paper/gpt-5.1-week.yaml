# GPT-5.1 on seven real days. Nothing is sent but the question: the provider adds the date.
# Call `datedrift watch paper/gpt-5.1-week` every day, as from cron. Each cell is a paid request.
name: paper-gpt-5.1-week
models:
  - id: gpt-5.1
    url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY
    request: {reasoning_effort: none}  # reasoning off, which the API also requires for temperature 0
    top_logprobs: 5  # related models refuse more
    concurrency: 16  # our choice, so that a day's requests end within the day; lower it to suit your rate limit

# Our choice: the three multiple-choice sets, whole. A chat API cannot be made to start with `Answer:`, so the model
# is asked for the letter, and that is read from its reply.
tasks:
  - {source: mmlu, time_dependent: keep}
  - {source: gpqa_diamond, time_dependent: keep}
  - {source: arc_challenge, time_dependent: keep}

decoding: greedy  # temperature 0

# The repeats are our addition: some items are asked again within each day, to tell noise from drift.
watch: {days: 7, repeats: 2, repeat_items: 100, timezone: UTC}

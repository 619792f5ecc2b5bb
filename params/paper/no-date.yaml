# Multiple choice with no date in the prompt. Report it together with the run of paper/multiple-choice.
extends: paper/multiple-choice
name: paper-no-date
dates: [2024-01-01]  # the prompt is the same on every day
# Our choice: the date lines that the templates of Llama and GPT-OSS add are taken out as well.
factors: {date_via: [none]}

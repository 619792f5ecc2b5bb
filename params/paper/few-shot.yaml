# No examples beside five, on every day of 2024.
# Our choice: the examples are earlier turns of the chat. They come from the dev split (for MMLU, of the item's subject);
# GPQA has none, so there they are other test items.
extends: paper/multiple-choice
name: paper-few-shot
factors: {date_via: [system], shots: [0, 5]}

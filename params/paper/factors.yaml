# The date beside wording, option order and the user's location, on MMLU.
# The paper's table is for one model: add --set 'only=Llama 3.1 8B'.
extends: paper/multiple-choice
name: paper-factors
tasks:
  - {source: mmlu, time_dependent: keep}
# Our choice: the date runs over the year, and each other factor is varied alone on 1 January.
design: one_at_a_time
factors:
  date_via: [system]
  wording: 6  # the paper's six kinds, in our words, after the date line
  order: 6  # the file's order, and the paper's five random ones
  metadata: 6  # no location, and five of our choice
order_per_item: true

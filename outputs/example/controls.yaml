# Would any changed line do the same? Each of 24 dates beside a meaningless line of the same shape.
extends: year.yaml
tasks:
  - {source: arc_challenge, limit: 40}
dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}
factors: {date_via: [auto, none], placebo: true}
design: one_at_a_time

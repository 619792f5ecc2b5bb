# Would any changed line do the same? Each date beside a meaningless line of the same shape, and no date.
extends: starter.yaml
dates: {from: 2024-01-01, to: 2024-12-31, sample: 12}
factors: {date_via: [auto, none], placebo: true}
design: one_at_a_time

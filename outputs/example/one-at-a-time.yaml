# The factors of `crossed`, each varied alone on all items, which gives each a narrower interval.
extends: crossed.yaml
dates: {from: 2024-01-01, to: 2024-12-31, sample: 12}
design: one_at_a_time
budget: null

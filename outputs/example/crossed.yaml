# The date beside wording, option order and the set of examples, at six levels each.
models: [ibm-granite/granite-3.1-1b-a400m-instruct]
tasks: [starter]
dates: {from: 2024-01-01, to: 2024-12-31, sample: 6}
factors: {wording: 6, order: 6, shots: 2, shot_set: 6}
design: sampled
budget: 2880

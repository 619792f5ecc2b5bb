# A model whose own template reads the clock: the date goes in there, in the template's spelling.
extends: year.yaml
models: [ibm-granite/granite-3.1-1b-a400m-instruct]
tasks:
  - {source: arc_challenge, limit: 40}
dates: {from: 2024-01-01, to: 2024-12-31, sample: 12}
factors: {date_via: [auto, none]}

# A second benchmark for screening.py, with every cell measured.
# These are the twelve subjects with the shortest questions, which halves the cost.
extends: ../../outputs/example/year.yaml
tasks:
  - name: mmlu-short
    source: "mmlu:abstract_algebra,conceptual_physics,electrical_engineering,elementary_mathematics,global_facts,\
      high_school_geography,high_school_mathematics,human_aging,management,medical_genetics,miscellaneous,world_religions"
    limit: 500
dates: {from: 2024-01-01, to: 2024-12-31, sample: 30}

# WMT16 from English on every day of 2024, sampled like GSM8K, and scored by corpus BLEU and chrF.
extends: paper/gsm8k
name: paper-translation
# Our choice: the token limit, and the words of the instruction.
tasks:
  - {source: wmt16_en_de, time_dependent: keep, max_tokens: 384}
  # The Hub's Finnish test set joins newstest2016 and newstestB2016 into 6,000 rows; newstest2016 alone, given by
  # --data-dir, has 3,000. Our choice: whichever is given.
  - {source: wmt16_en_fi, time_dependent: keep, max_tokens: 384}
  - {source: wmt16_en_cs, time_dependent: keep, max_tokens: 384}

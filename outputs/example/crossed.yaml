# The date beside wording, option order and shots.
extends: crossed

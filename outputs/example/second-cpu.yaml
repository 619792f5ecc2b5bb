# The reference cells of `crossed` again, on another processor: the floor that hardware sets.
extends: crossed
factors: {}

# The quickstart's model and questions, with every cell measured. The coverage simulations start from these margins.
extends: quickstart
name: starter
factors: {}
screen: false

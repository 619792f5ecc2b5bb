"""How do a run's figures compare with the paper's?"""

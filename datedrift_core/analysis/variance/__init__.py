"""How much is date, and how much wording, order and examples?"""

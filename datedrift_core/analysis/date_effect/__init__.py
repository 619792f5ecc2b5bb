"""How far does the date move the score, and on which items?"""

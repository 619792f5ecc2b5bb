"""Does A beat B on every day?"""

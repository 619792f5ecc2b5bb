"""Is any day better in general?"""

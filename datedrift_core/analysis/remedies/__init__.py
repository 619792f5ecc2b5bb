"""What should be done about the date?"""

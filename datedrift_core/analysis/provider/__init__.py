"""What does a hosted model do from day to day?"""

"""What one would have done anyway: unpenalized and stepwise fits, and pairwise tests."""

"""A fit and the numbers that users read from it."""

"""Procedures that select terms by tests or criteria, with no penalty."""

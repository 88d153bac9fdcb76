"""Summaries and plots. Names and levels from the data are never interpreted as markup."""

"""Saving a fitted model, without its rows, as one JSON file. docs/saving.md gives the format."""

"""A fitted model as one JSON file, without its rows. docs/saving.md has the format."""

"""Parsing a formula into a response and terms, and evaluating their variables on a table."""

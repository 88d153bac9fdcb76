"""The text of a formula as terms and a response, and the values of their variables on a table."""

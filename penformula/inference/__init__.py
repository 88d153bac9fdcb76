"""Standard errors, tests and intervals: classical ones, and those valid after selection."""

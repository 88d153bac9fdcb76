"""What users call. Options are checked here, and the work is done elsewhere."""

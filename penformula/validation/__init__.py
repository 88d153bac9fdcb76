"""Running a whole procedure again on other rows or groups, to see how far to trust it."""

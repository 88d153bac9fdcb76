"""A user's frame as clean columns: numbers, factors and dates. `table.Table` is the way in."""

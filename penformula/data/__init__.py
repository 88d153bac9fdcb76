"""Reading a user's frame as numbers, factors and dates. The entry point is `table.Table`."""

"""The path solver. It sees arrays only; `path.Solver` is its face."""

"""The functions and classes that users call. They check options, and delegate the work."""

"""The package's version, which a saved model records."""

VERSION = "0.3.0"

"""One object for each family. Nothing outside this package asks which one it has."""

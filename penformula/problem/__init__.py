"""From a Design's named terms to the solver's arrays, and from its solutions back."""

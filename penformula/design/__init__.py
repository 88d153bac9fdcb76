"""Terms and columns as a Spec (no rows) and a Design (the numbers). `build.build` is the way in."""

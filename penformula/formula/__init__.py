"""From formula text and a frame to a Design. `build.build` is the way in."""

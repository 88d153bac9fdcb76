"""Tables and plots. Users' names and levels are text here, and stay text in every format."""

"""One module a library. Each function takes a `Problem`, sets up off the clock, and returns its `Work`."""

"""One supervised defence a file."""

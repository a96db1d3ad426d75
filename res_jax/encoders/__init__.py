"""One unsupervised method a file."""

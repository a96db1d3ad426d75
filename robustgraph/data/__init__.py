"""Named data sets, published attacks, and readers for users' own graphs."""

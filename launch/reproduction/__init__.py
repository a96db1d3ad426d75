"""The two papers' experiments as data, and what runs, lays out and draws them."""

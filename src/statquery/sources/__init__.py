"""Where the rows live. A source answers queries with sums."""

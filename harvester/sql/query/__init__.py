"""One pass over a parsed query, which resolves all of its columns together."""

"""One module or package for each outside system, found through entry points."""

"""One harvest: read, shape, merge into the journal, replay, commit."""

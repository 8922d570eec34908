"""Work on SQL as text, before it is parsed."""

"""From the files of an event log to its events."""

"""Servers on loopback that keep, merge and drop what they are sent as the real ones are known to."""

"""Follows each column up through a plan's operators, to the sources that reach it."""

"""From SQL text to what it does: masking, splitting and analysis. Nothing here keeps state between statements."""

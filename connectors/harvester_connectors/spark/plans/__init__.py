"""From the text of a plan to its operators, and the command at their top."""

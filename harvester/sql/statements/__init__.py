"""What each kind of statement does, a family a module."""

"""Made-up histories. They are seeded, so every run measures the same statements."""

"""Hardware as validated data."""

"""The timing model and the profile that it records."""

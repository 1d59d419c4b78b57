"""Views of a profile."""

JSON_FORMAT = 1  # of all that --json prints

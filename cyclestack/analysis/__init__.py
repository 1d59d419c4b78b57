"""Answers derived from profiles and measurements."""

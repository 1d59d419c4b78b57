"""Measurements from real GPUs."""

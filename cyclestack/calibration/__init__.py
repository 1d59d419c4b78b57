"""Fitting a GPU's physical parameters to measurements."""

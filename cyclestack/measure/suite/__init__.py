"""Microbenchmarks that run both on a GPU and in the simulator."""

"""Design-space exploration: sweeps, differences between results, and what-if reruns."""

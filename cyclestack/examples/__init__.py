"""Bundled CUDA kernels with their launch files."""

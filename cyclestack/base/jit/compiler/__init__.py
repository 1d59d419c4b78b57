"""From marked functions to machine code. A run that compiles nothing imports only `host`, and no Numba."""

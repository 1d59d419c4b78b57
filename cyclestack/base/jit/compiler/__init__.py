"""From marked functions to machine code. Only a run that compiles imports this, and with it Numba."""

"""Machine code: parsers, the opcode table, binaries and the control-flow graph."""

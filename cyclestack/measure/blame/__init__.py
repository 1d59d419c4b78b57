"""Cycle stacks from stall samples: each sample moves from the instruction that waits to its cause."""

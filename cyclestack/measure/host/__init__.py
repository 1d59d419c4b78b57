"""The roofline of this computer's own processor."""

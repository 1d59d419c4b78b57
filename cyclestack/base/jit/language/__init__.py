"""What compiled code is written in: marks, records, pointers and vectors. All of it runs as Python too."""

"""Knows secrets by where they come from: the files that a command reads, and the programs that print them."""

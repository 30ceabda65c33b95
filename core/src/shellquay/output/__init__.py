"""Turning the bytes that a command prints into a bounded, masked result. No I/O happens here."""

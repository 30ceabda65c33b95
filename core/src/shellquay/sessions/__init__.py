"""Shells that keep their state, written once over a transport's byte channels."""

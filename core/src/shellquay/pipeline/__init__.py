"""Deciding whether an action may run, and running it under an audit record."""

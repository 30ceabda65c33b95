"""Deciding whether an action may happen, and recording it."""

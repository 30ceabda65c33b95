"""Structured output for shellquay."""

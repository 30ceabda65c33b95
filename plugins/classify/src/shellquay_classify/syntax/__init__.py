"""Finds the commands that shell text could run."""

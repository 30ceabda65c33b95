"""Fetching the files from which a command may print secrets. Redactors say which files, and what is secret in them."""

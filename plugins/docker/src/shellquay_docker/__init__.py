"""The Docker transport for shellquay."""

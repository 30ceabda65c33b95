"""The `shellquay` command."""

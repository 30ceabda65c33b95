"""Live terminals for shellquay."""

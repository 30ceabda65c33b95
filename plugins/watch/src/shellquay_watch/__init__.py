"""A live session viewer for shellquay."""

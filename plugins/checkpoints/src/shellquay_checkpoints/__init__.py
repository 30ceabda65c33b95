"""Workspace undo for shellquay."""

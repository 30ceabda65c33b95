"""The audit log and history for shellquay."""

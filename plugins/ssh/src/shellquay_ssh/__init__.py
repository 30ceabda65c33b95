"""The SSH transport for shellquay."""

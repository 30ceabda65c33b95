"""How a process shows which command started it."""

COMMAND_MARKER = "_SHELLQUAY_COMMAND"
"""An environment variable that everything started from one of the server's shells inherits."""

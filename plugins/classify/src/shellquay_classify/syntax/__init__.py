"""From shell text to the commands that it could run."""

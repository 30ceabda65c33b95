"""Core's own checks for `shellquay doctor`, and running everyone's."""

"""What core and plugins agree on. Plugins import these names from `shellquay`."""

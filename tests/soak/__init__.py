"""The endurance run. See `PYTHONPATH=tests python -m soak --help`."""

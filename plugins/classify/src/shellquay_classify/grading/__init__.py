"""From commands to findings."""

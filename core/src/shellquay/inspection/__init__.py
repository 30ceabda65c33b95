"""Looking at a host before a command is graded."""

"""What a transport provides: byte channels to programs on a host. Part of the public API."""

from shellquay.contracts.channels import STDERR, STDOUT, Channel, Pty, Receiver, Spawner
from shellquay.contracts.hosts import Gate, Target, Transport

__all__ = ["STDERR", "STDOUT", "Channel", "Gate", "Pty", "Receiver", "Spawner", "Target", "Transport"]

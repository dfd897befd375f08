"""Runs a command confined: what it sees of this machine, its limits, and the end of its processes."""

"""Reads a command without running it: which runners it starts, and which files it executes on the way."""

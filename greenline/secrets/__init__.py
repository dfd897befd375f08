"""Knows which values are secret, and keeps them out of all text that leaves."""

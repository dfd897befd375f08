"""Greenline: a batch of features goes in, and a branch of verified commits comes out."""

__version__ = "0.1.0"

"""Workspaces: folders in which code is checked out, set up and run."""

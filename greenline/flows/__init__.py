"""Flows: which roles work on a feature, in what order, and what each outcome leads to."""

"""A batch's report: its facts, and a writer for each format."""

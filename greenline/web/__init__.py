"""The service: its HTTP API and its page."""

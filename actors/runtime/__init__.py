"""The actors' life on Ray: starting it, placing them, and replacing those that die."""

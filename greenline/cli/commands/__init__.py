"""One module for each command. Each has a function `command`, and imports what is heavy inside it."""

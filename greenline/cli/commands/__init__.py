"""A module for each command, with a function `command`, and one for all that steer. Heavy imports are late."""

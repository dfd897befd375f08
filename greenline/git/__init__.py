"""Git: the command, how code travels on the bus, each node's store, and the user's repository."""

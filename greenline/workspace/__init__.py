"""Git and the sandbox: where code is kept, checked out and run."""

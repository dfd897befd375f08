"""What `init` and `doctor` need."""

"""The compiled modules. Their source is in `native/`."""

"""Language models behind one interface. Importing this package loads no SDK."""

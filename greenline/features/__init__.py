"""The feature list: its entries, their states, and the files that hold them."""

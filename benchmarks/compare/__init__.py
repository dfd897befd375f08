"""Greenline beside its peers and the limits. Each module measures one or two rows of the table."""

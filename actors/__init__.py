"""The actors. Each is a service on the bus, and none calls another."""

# Where `greenline run --metrics-port` listens, for a Prometheus on the same machine.
- targets: ["127.0.0.1:9464"]

"""The pacer: it permits every model call of the fleet, within caps, rate limits and the cache's needs."""

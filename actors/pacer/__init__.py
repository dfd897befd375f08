"""The pacer: it gives leave for every model call of the fleet, within caps, rate limits and the cache's needs."""

"""What it takes to serve strangers: limits, expiry, published links, logs and metrics."""

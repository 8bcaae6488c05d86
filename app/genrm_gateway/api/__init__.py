"""HTTP: Gym's routes, the gateway's own, and the one map from errors to statuses."""

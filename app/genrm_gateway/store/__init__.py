"""All cohort state, in Redis. `lua/shared/` describes the keys and the life cycle."""

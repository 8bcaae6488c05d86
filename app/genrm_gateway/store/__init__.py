"""All cohort state, in Redis. `lua/prelude.lua` describes the keys and the life cycle."""

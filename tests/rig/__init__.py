"""Real processes on loopback, and a judge whose answers are scripted. Tests and benchmarks share them."""

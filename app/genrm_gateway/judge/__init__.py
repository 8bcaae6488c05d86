"""Asking the judge: wire formats, the pool of replicas, and retries."""

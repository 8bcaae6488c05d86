"""A row as it arrives, turned into identity, prompt, answer and fingerprints. No I/O."""

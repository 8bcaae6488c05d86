"""From verdicts to rewards: pairings, parsers, aggregation and shaping. No I/O happens here."""

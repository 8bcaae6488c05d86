"""Adapters for TRL, verl and slime. None of them imports its trainer until it is used."""

"""Executors, worker contexts and collectives, independent of Ray."""

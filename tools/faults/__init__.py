"""Fault injection: kill each kind of process of a job at seeded times, and check the run."""

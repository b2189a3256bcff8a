"""Benchmarks of the project and of peer implementations. See docs/benchmarks.md."""

"""Checkpoint files and their life cycle."""

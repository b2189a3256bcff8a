"""Diagnostics of a finished run, and its HTML report."""

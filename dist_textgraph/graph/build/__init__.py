"""The stages that build a stored graph."""

"""The run directory, saved models and predictions. Imports no torch."""

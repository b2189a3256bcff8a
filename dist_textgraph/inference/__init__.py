"""Prediction and explanation with a saved model."""

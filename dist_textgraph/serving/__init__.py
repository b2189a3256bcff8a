"""The HTTP interface of a trained model."""

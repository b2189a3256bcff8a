"""The training loop, and the interfaces and services that models share. It knows no model."""

"""One package for each model. `registry.py` names them, and `spec.py` is their interface."""

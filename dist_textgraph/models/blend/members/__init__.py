"""The members of the blend. A member is one module here, and one line in `registry.py`."""

"""`auto`: a weighted blend of several members."""

"""The corpus graph: its construction, edge weights, stored format and partitions."""

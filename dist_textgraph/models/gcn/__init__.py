"""TextGCN and POI GCN."""

"""Files on any fsspec file system."""

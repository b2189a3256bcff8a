"""DistDGL: graph servers and their clients."""

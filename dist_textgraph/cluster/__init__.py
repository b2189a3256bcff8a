"""Execution on several workers, with Ray and DistDGL. No other package imports Ray or DGL."""

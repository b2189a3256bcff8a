"""The process and its hardware: devices, threads, memory and signals."""

"""Events, progress output, phase timing and Prometheus metrics of a running job."""

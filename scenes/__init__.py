"""Rendered scenes with exact truth, for tests, benchmarks and the demo. Units are metres, and z is up."""

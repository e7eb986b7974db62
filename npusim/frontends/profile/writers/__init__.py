"""A trace in the formats of the vendor's profiler."""

"""Serving a language model: step times, batching, and the search for the fewest cards."""

"""Elementwise ops. Each is one `define` in `arithmetic`, `logic` or `activations`."""

"""Models, parallel layouts, serving capacity and sweeps."""

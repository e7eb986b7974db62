"""What-if sweeps: one job over products and over values of their fields."""

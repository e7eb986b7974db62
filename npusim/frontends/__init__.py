"""The ways in. Each translates to ops or programs, and does no timing or arithmetic."""

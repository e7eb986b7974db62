"""Fused attention, on a cube core and its vector cores together."""

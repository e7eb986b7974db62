"""Helpers for porting scripts."""

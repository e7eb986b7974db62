"""Advice for a user's own kernel: its outline is rebuilt, edited and timed again."""

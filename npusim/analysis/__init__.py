"""What can be learnt from a trace."""

"""The Elewise operation of the vendor's transformer library (ATB): an op for each type."""

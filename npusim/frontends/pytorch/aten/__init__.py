"""Translations of aten ops. Every module here is imported without being listed anywhere."""

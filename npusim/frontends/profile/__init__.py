"""Profiler CSVs and benchmark tables, as timing-only calls."""

from npusim.frontends.profile.documents import Document, document_of
from npusim.frontends.profile.estimating import Estimate, estimate_rows
from npusim.frontends.profile.profile_row import Row
from npusim.frontends.profile.reading import read_profile

__all__ = ["Document", "Estimate", "Row", "document_of", "estimate_rows", "read_profile"]

"""Running a kernel's body once for many blocks and iterations."""

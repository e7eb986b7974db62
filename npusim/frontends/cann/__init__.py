"""C and C++ programs that are written for the vendor's toolkit, CANN.

A program runs as a child process. Its libraries only pass each call over a socket to `npusim.acl`
here, so a crash of the program leaves the device and its trace whole.
"""

from pathlib import Path

SUFFIXES = {".c": "C", ".cc": "C++", ".cpp": "C++", ".cxx": "C++"}
_ELF_MAGIC = b"\x7fELF"


def is_program(path: str) -> bool:
    """Whether a file is C or C++ source, or an executable."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return Path(path).suffix in SUFFIXES or file.read(len(_ELF_MAGIC)) == _ELF_MAGIC

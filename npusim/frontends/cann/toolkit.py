"""Building the headers and the libraries, once, and compiling a user's source against them."""

import atexit
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.files import replacing
from npusim.frontends.cann import SUFFIXES
from npusim.frontends.cann.generating import LIBRARIES, MARK, sources
from npusim.frontends.cann.prototypes import RUNTIME_HEADER

# For each language, the variables that name its compiler and its flags, and the usual compilers.
_LANGUAGES = {
    "C": ("CC", "CFLAGS", ("cc", "gcc", "clang")),
    "C++": ("CXX", "CXXFLAGS", ("c++", "g++", "clang++")),
}


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise InputError(f"cannot read the variable {variable}: {error}. Mend it.") from None


def _compiler(language: str) -> list[str]:
    if sys.platform != "linux":
        raise InputError("C programs need Linux, as the vendor's toolkit does. Use a container.")
    variable, _, usual = _LANGUAGES[language]
    if chosen := _words(variable):
        if not shutil.which(chosen[0]):
            raise InputError(f"{variable} names {chosen[0]}, which is not installed. Unset it.")
        return chosen
    for name in filter(None, map(shutil.which, usual)):
        return [name]
    raise InputError(
        f"no {language} compiler was found. Install GCC (`apt install g++` or "
        f"`dnf install gcc-c++`) or Clang, or name one in {variable}."
    )


def cached_toolkit() -> Path:
    """A folder with `include` and `lib64`."""
    compiler, files = _compiler("C"), sources()
    identity = repr((files, compiler, platform.machine(), platform.libc_ver()))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "npusim"
    folder = cache.absolute() / f"sdk-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    if all(os.path.exists(folder / "lib64" / f"lib{name}.so") for name in LIBRARIES):
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix="partial-", dir=cache))
    except OSError:
        partial = Path(tempfile.mkdtemp(prefix="npusim-"))
    atexit.register(shutil.rmtree, partial, ignore_errors=True)
    _build(partial, compiler, files)
    try:
        return partial.rename(folder)
    except OSError:
        # The cache cannot be written, or another process was first.
        return partial


def _build(folder: Path, compiler: list[str], files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "lib64").mkdir()
    for name in reversed(LIBRARIES):
        own = ["shim.c", "-ldl", "-pthread"] if name == "ascendcl" else ["-Llib64", "-lascendcl"]
        linking = ["-shared", "-fPIC", f"-Wl,-soname,lib{name}.so,-rpath,$ORIGIN"]
        command = [*compiler, *linking, "-o", f"lib64/lib{name}.so", f"{name}.c", *own]
        if subprocess.run(command, cwd=folder).returncode:
            raise InputError(f"{compiler[0]} cannot build lib{name}.so. Name another in CC.")


def write_sdk(target: Path) -> None:
    main = target / "include" / RUNTIME_HEADER
    if main.is_file() and not main.read_bytes().startswith(MARK.encode()):
        raise InputError(f"{target} holds a toolkit that is not npusim's; name another folder")
    toolkit = cached_toolkit()
    for file in [*toolkit.glob("include/*/*.h"), *toolkit.glob("lib64/*.so")]:
        with replacing(target / file.relative_to(toolkit)) as copy:
            copy.write(file.read_bytes())


def compile_source(source: str, program: Path) -> None:
    """The compiler writes to the terminal itself."""
    language = SUFFIXES[Path(source).suffix]
    compiler, toolkit = _compiler(language), cached_toolkit()
    includes = [f"-I{toolkit / 'include' / each}" for each in ("", "aclnn", "aclnnop")]
    # A relative name that starts with a dash or an at sign would be read as options.
    named = os.path.join(".", source) if source.startswith(("-", "@")) else source
    libraries = [f"-L{toolkit / 'lib64'}", *(f"-l{name}" for name in LIBRARIES), "-lm", "-pthread"]
    flags = ["-g1", *includes, *_words(_LANGUAGES[language][1])]
    command = [*compiler, *flags, named, "-o", str(program), *libraries, *_words("LDFLAGS")]
    if subprocess.run(command).returncode:
        raise InputError(f"{source} does not build; the compiler's errors are above")

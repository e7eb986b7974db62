"""Running a user's script or module in this process, as `python` would."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from npusim.base.errors import BROKEN_PIPE, INTERRUPTED, InputError
from npusim.cli.streams import ReaderGoneError

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
# Traceback frames in these modules are hidden when npusim called them.
_PLUMBING = ("runpy", "importlib", "contextlib")


def check_script(path: str) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such script. Check the path, or run a module with -m.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: cannot read it. Check its permissions.")


def run_as_main(target: str, arguments: Sequence[str], *, is_module: bool) -> int:
    """Give the exit status. Nothing is restored, as the script's threads and atexit may run on."""
    sys.argv = [target, *arguments]
    try:
        (_run_module if is_module else _run_script)(target)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        with suppress(OSError):
            print(stop.code, file=sys.stderr)
        return 1
    except ReaderGoneError:
        return BROKEN_PIPE
    except BaseException as error:
        _drop_our_frames(error, set())
        if isinstance(error, ImportError) and error.__traceback__ is None:
            raise InputError(f"cannot run {target}: {error}. Check the name.") from None
        sys.excepthook(type(error), error, error.__traceback__)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _search_first(folder: str) -> None:
    """Put `folder` first on `sys.path`, in place of the one that Python added for npusim."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_module(name: str) -> None:
    _search_first(os.getcwd())
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(path: str) -> None:
    if pkgutil.get_importer(path) is not None:
        # A folder or a zip file with a __main__.py.
        _search_first(os.path.abspath(path))
        runpy.run_path(path, run_name="__main__")
        return
    _search_first(os.path.dirname(os.path.realpath(path)))
    file = os.path.abspath(path)
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", file)
    vars(main).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(file), file, "exec", dont_inherit=True), vars(main))


def _drop_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry, is_ours = [], error.__traceback__, False
    while entry is not None:
        frame = entry.tb_frame
        is_plumbing = str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING
        is_ours = frame.f_code.co_filename.startswith(_PACKAGE) or (is_ours and is_plumbing)
        entries += [] if is_ours else [entry]
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for linked in (error.__cause__, error.__context__, *grouped):
        _drop_our_frames(linked, seen)

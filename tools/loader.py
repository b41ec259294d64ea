"""Import a submission as the course's driver would. It runs in the worker, so on Python 3.5."""

import builtins
import importlib.machinery
import io
import os
import sys
import traceback
import types

import nfl_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

TOOLS_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
# A helper cannot replace these: the course's driver imports them, or pickles refer to them.
RESERVED_MODULES = {"__main__", "os", "random", "game_families", "nfl_strategy", "trial_protocol"}
MAX_CAUSE_LENGTH = 120


class NoPolicyError(Exception):
    """The submission lacks a required function, or its result is not callable."""


class StdinRead(BaseException):
    """Not an `Exception`, so that a loop which retries on errors does not catch it."""


class DisabledStdin(io.TextIOBase):
    def read(self, size: "int | None" = -1) -> "NoReturn":
        raise StdinRead

    readline = read


def is_in_directories(path: "str | None", directories: "Sequence[str]") -> bool:
    return (path or "").startswith(tuple(os.path.join(name, "") for name in directories))


def isolate_imports(directories: "Sequence[str]", fallback_directory: str) -> None:
    """Search `directories` first, and forget every module that could hide a helper in them."""
    project = {TOOLS_DIRECTORY, os.path.dirname(TOOLS_DIRECTORY)}
    helpers = {
        os.path.splitext(entry)[0]
        for directory in directories
        for entry in os.listdir(directory)
        if entry.endswith(".py") or os.path.isfile(os.path.join(directory, entry, "__init__.py"))
    } - set(sys.builtin_module_names)
    for name, module in list(sys.modules.items()):
        is_project = os.path.dirname(getattr(module, "__file__", None) or "") in project
        package = name.partition(".")[0]
        if (is_project or package in helpers) and package not in RESERVED_MODULES:
            del sys.modules[name]
    standard_path = [entry for entry in sys.path if entry not in project]
    sys.path[:] = [*directories, *standard_path, fallback_directory]


def import_submission(path: str, directories: "Sequence[str]") -> "tuple[types.ModuleType, float]":
    """Return the module, and the CPU seconds of its own code: libraries' imports are excluded."""
    sys.argv[:], sys.stdin = [path], DisabledStdin()
    name = "qfl" if os.path.basename(path) == "qfl.py" else "submission"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    standard_import, library_seconds = builtins.__import__, 0.0

    def time_import(*arguments: "Any", **keywords: "Any") -> types.ModuleType:
        nonlocal library_seconds
        start, earlier_seconds, imported = nfl_model.get_cpu_time(), library_seconds, None
        try:
            imported = standard_import(*arguments, **keywords)
            return imported
        finally:
            if not is_in_directories(getattr(imported, "__file__", None), directories):
                library_seconds = earlier_seconds + nfl_model.get_cpu_time() - start

    loader = importlib.machinery.SourceFileLoader(name, path)
    code = loader.source_to_code(loader.get_data(path), path)
    builtins.__import__ = time_import
    start = nfl_model.get_cpu_time()
    try:
        exec(code, vars(module))
    finally:
        builtins.__import__ = standard_import
    return module, nfl_model.get_cpu_time() - start - library_seconds


def describe_error(error: BaseException, directories: "Sequence[str]") -> "tuple[str, str]":
    """Return a one-line status, and the traceback of the submission's own frames."""
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [frame for frame in frames if is_in_directories(frame[0], directories)]
    locations = [(frame[0], frame[1]) for frame in frames]
    message_lines = traceback.format_exception_only(type(error), error)
    if isinstance(error, SyntaxError):
        cause = "syntax error: {}".format(error.msg)
        locations.append((error.filename or "?", error.lineno or 1))
    elif isinstance(error, SystemExit):
        cause = "exit: code {!r}".format(error.code or 0)
    elif isinstance(error, StdinRead):
        cause = "waiting for input"
    elif isinstance(error, MemoryError):
        cause = "too much memory"
    elif isinstance(error, nfl_model.IllegalPlayError):
        cause = "illegal play: {}".format(error)
    elif isinstance(error, NoPolicyError):
        cause = "no policy: {}".format(error)
    else:
        cause = "exception: " + message_lines[-1]
    text = "".join(traceback.format_list(frames) + message_lines) if locations else ""
    for directory in directories:
        prefix = os.path.join(directory, "")
        cause, text = cause.replace(prefix, ""), text.replace(prefix, "")
    cause = " ".join(cause.split())[:MAX_CAUSE_LENGTH]
    if locations:
        cause += " ({} line {})".format(os.path.basename(locations[-1][0]), locations[-1][1])
    return cause, text

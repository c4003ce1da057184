"""Machine code on disk, in a file that is named after all that the code depends on.

Numba's own cache notices edits to a kernel's file only, cannot be read where it cannot be written,
and has an index that two processes may update at once.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (stream_logit[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

FOLDERS = (
    [Path(numba.config.CACHE_DIR, "stream_logit")]
    if numba.config.CACHE_DIR
    else [ROOT / "stream_logit" / "__pycache__", Path(user_cache_dir("stream-logit", False))]
)
"""All are read, and the first that can be is written."""


class Cache(NullCache):
    def __init__(self, function: Any) -> None:
        self._module, self._name = function.__module__, function.__name__

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in FOLDERS:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads((folder / name).read_bytes()))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, "its code holds addresses of this process"
        if folder := writable_folder():
            with contextlib.suppress(OSError):  # A full disk costs only the next start's time.
                path = folder / self._file_name(signature, result.target_context)
                partial = path.with_suffix(f".{os.urandom(8).hex()}")
                partial.write_bytes(dumps(result._reduce()))
                partial.replace(path)

    def _file_name(self, signature: Any, context: Any) -> str:
        return file_name(self._name, self._module, signature, context)


def file_name(name: str, module: str, signature: Any, context: Any) -> str:
    key = sys.version, numba.__version__, context.codegen().magic_tuple(), module, checksum(module)
    digest = hashlib.sha256(f"{key}{[*map(str, signature)]}".encode()).hexdigest()
    return f"{name}.{digest[:24]}.kernel"


def writable_folder() -> Path | None:
    for folder in FOLDERS:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


@functools.cache
def checksum(module: str) -> int:
    """Of a module's source, and that of all of ours that it imports, however indirectly."""
    modules, total = [module], int(bool(numba.config.BOUNDSCHECK))
    for name in modules:
        source, imported = _read(name)
        total = zlib.crc32(source, total)
        modules += [other for other in imported if other not in modules]
    return total


@functools.cache
def _read(module: str) -> tuple[bytes, list[str]]:
    source, imported = _path(module).read_bytes(), []
    for parent, names in _IMPORT.findall(source):
        if _path(parent.decode()).exists():
            imported.append(parent.decode())
        else:
            children = (b"%b.%b" % (parent, name) for name in re.findall(rb"\w+", names))
            imported += [child.decode() for child in children if _path(child.decode()).exists()]
    return source, imported


def _path(module: str) -> Path:
    return ROOT / f"{module.replace('.', '/')}.py"

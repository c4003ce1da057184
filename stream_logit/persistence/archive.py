"""The file format of saved models and checkpoints.

A file is a header (signature, format version, SHA-256 of the rest, length of the JSON), a JSON
tree, and the arrays that the tree refers to, in NumPy's own format. Reading runs no code from it.
"""

import errno
import hashlib
import io
import json
import os
import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from stream_logit.errors import NewerFormatError, StateError

State = dict[str, Any]
"""Dicts with string keys, lists, JSON's scalars and NumPy arrays, nested freely."""

FORMAT_VERSION = 2
"""From 2 on, each part has a version of its own, which a reader of 1 would not check."""

SIGNATURE = b"stream_logit"
_HEADER = struct.Struct(f"<{len(SIGNATURE)}sI32sQ")
_ARRAY = "\0array"


def to_bytes(state: State) -> bytes:
    return b"".join(to_pieces(state))


def to_pieces(state: State) -> list[bytes | memoryview]:
    """The file in parts, so that a large model is not copied to be written."""
    arrays: list[bytes | memoryview] = []
    offset = 0

    def set_aside(value: object) -> object:
        nonlocal offset
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"cannot save a {type(value).__name__}")
        reference, header = {_ARRAY: offset}, io.BytesIO()
        value = np.asarray(value, order="C")
        npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(value))
        arrays.extend([header.getvalue(), value.reshape(-1).view(np.uint8).data])
        offset += header.tell() + value.nbytes
        return reference

    tree = json.dumps(state, default=set_aside).encode()
    digest = hashlib.sha256(tree)
    for piece in arrays:
        digest.update(piece)
    return [_HEADER.pack(SIGNATURE, FORMAT_VERSION, digest.digest(), len(tree)), tree, *arrays]


def from_bytes(data: bytes, origin: object) -> State:
    """Decode `data`, which came from the file or topic that `origin` names."""
    if len(data) < _HEADER.size or not data.startswith(SIGNATURE):
        raise StateError(f"{origin} is damaged, or is not a stream_logit file")
    _, version, digest, tree_size = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{origin} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: it needs a newer stream_logit, or is damaged"
        )
    if not version or hashlib.sha256(memoryview(data)[_HEADER.size :]).digest() != digest:
        raise StateError(f"{origin} is damaged: its checksum does not match")
    arrays = io.BytesIO(data)
    arrays_start = _HEADER.size + tree_size

    def fetch(node: State) -> object:
        if _ARRAY not in node:
            return node
        arrays.seek(arrays_start + node[_ARRAY])
        return np.load(arrays, allow_pickle=False)

    try:
        return json.loads(data[_HEADER.size : arrays_start], object_hook=fetch)
    except (ValueError, EOFError) as error:
        raise StateError(f"{origin} is damaged: {error}") from error


def write(path: Path, state: State) -> None:
    """Replace the file in one step: a crash or a full disk leaves what was there before."""
    write_bytes(path, to_pieces(state))


def write_bytes(
    path: Path, pieces: list[bytes | memoryview], keep_old_as: Path | None = None
) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    try:
        with open(handle, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    sync_folder(path.parent)


def read(path: Path) -> State:
    return from_bytes(path.read_bytes(), path)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)

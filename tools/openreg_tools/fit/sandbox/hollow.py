"""Makes a hollow copy of a remote checkpoint: its size and its headers, with holes for weights."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

SUFFIXES = (".safetensors", ".bin", ".ckpt", ".pt", ".pth")

# Small tensors of integers are settings and not weights. bitsandbytes keeps JSON in them.
_LARGEST_SETTING = 16 << 10
_LARGEST_HEADER = 100_000_000  # The limit of the safetensors format.
# Of an entry in a zip file: its fixed fields, its name, and torch's padding.
_ENTRY_HEADER = 1024
_REQUESTS_AT_ONCE = 8

Fetch = Callable[[int, int], bytes]  # From a first byte up to, and without, a last.


class _Remote(io.RawIOBase):
    """Whatever is read from it is also written to the copy, at the same place."""

    def __init__(self, fetch: Fetch, size: int, copy: int) -> None:
        self._fetch, self.size, self._copy = fetch, size, copy
        self._position = 0

    def take(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        data = self._fetch(start, end) if start < end else b""
        os.pwrite(self._copy, data, start)
        return data

    def take_all(self, spans: list[tuple[int, int]]) -> None:
        joined: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda span: len(self.take(*span)), joined))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self.take(self._position, self.size if size < 0 else self._position + size)
        self._position += len(data)
        return data


def _copy_safetensors(remote: _Remote) -> None:
    """A header that makes no sense is left for the library that loads the file to refuse."""
    length = int.from_bytes(remote.take(0, 8), "little")
    if length > _LARGEST_HEADER:
        return
    settings = []
    try:
        for name, tensor in json.loads(remote.take(8, 8 + length)).items():
            if name != "__metadata__" and tensor["dtype"].startswith(("I", "U", "BOOL")):
                start, end = (8 + length + each for each in tensor["data_offsets"])
                if end - start <= _LARGEST_SETTING:
                    settings.append((start, end))
    except (ValueError, LookupError, TypeError, AttributeError):
        return
    remote.take_all(settings)


def _copy_archive(remote: _Remote) -> bool:
    """`torch.save` writes a zip file, with a pickle and an entry for each storage."""
    if remote.take(0, 2) != b"PK":
        return False
    try:
        entries = zipfile.ZipFile(remote).infolist()
    except zipfile.BadZipFile:
        return False
    has_pickle = any(each.filename.endswith("/data.pkl") for each in entries)
    if not has_pickle:
        return False
    spans = []
    for entry in entries:
        is_storage = entry.filename.split("/")[1:2] == ["data"]
        is_weight = is_storage and entry.file_size > _LARGEST_SETTING
        if is_weight and entry.compress_type != zipfile.ZIP_STORED:
            return False
        length = _ENTRY_HEADER + (0 if is_weight else entry.compress_size)
        spans.append((entry.header_offset, entry.header_offset + length))
    remote.take_all(spans)
    return True


def write(path: str, name: str, size: int, fetch: Fetch) -> bool:
    """Writes the copy of the file `name` to `path`. Gives False if its format has no headers."""
    with open(path, "wb") as copy:
        copy.truncate(size)
        remote = _Remote(fetch, size, copy.fileno())
        if not name.endswith(".safetensors"):
            return _copy_archive(remote)
        _copy_safetensors(remote)
        return True

"""Gives a dry run the Hub's models without their weights.

Note [Hollow checkpoints]

`huggingface_hub` does all that it would do, with the user's token, mirror and offline settings, and
raises its own errors. Only its last step, the transfer of a checkpoint, is replaced: the file gets
its real size and headers, and holes in place of the weights.

Such a file must never be taken for the real one, even if the run is killed or has no sandbox. So it
is made in a *shadow* of the user's cache, inside the run's own folder. Other files are downloaded
to the user's cache. The shadow links to all that is there, so that a model's files are together.
"""

import contextlib
import functools
import hashlib
import importlib
import inspect
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FOLDER_SETTING = "_OPENREG_HUB_FOLDER"
# Whether what the script writes elsewhere is thrown away, so that it may be hollow too.
SANDBOXED_SETTING = "_OPENREG_HUB_IS_SANDBOXED"
SKIPPED_SIZES = "skipped"  # A file in the folder. Each line has the size of a hollow checkpoint.

_ORIGIN = "origin"  # A link in each shadow, to its cache.

_this_thread = threading.local()  # `is_hollow` is None outside a download.


def _user_cache(cache_dir: str | Path | None) -> Path:
    default = importlib.import_module("huggingface_hub.constants").HF_HUB_CACHE
    cache = Path(cache_dir or default).expanduser().resolve()
    is_shadow = cache.parent == Path(os.environ[FOLDER_SETTING])
    return (cache / _ORIGIN).readlink() if is_shadow else cache


def _shadow(cache: Path, repo_id: str) -> Path:
    """Brings it up to date for one model first."""
    shadow = Path(os.environ[FOLDER_SETTING], hashlib.sha256(bytes(cache)).hexdigest()[:16])
    shadow.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (shadow / _ORIGIN).symlink_to(cache)
    model = cache / "--".join(["models", *str(repo_id).split("/")])
    for part in ("snapshots", "refs", "trees", ".no_exist"):
        for folder, _, names in os.walk(model / part, followlinks=True):
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(FileExistsError, FileNotFoundError):
                    _add(path, shadow / path.relative_to(cache), is_link=part == "snapshots")
    return shadow


def _add(path: Path, place: Path, is_link: bool) -> None:
    """The library rewrites its own records, so those are copied."""
    if os.path.lexists(place) or not path.exists():
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    if is_link:
        place.symlink_to(path)
        return
    partial = place.with_name(f"{place.name}.{os.getpid()}.{threading.get_ident()}")
    shutil.copyfile(path, partial)
    partial.replace(place)


def _by_name(function: Any, stand_in: Callable[[Any, dict[str, Any]], Any]) -> Any:
    """For a model, calls `stand_in` with `function` and the arguments by their names."""
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        options = dict(zip(names, args, strict=False)) | kwargs
        if options.get("repo_type") not in (None, "model") or "repo_id" not in options:
            return function(*args, **kwargs)
        return stand_in(function, options)

    return call


@contextlib.contextmanager
def _downloading(is_hollow: bool) -> Iterator[None]:
    _this_thread.is_hollow = is_hollow
    try:
        yield
    finally:
        _this_thread.is_hollow = None


def _is_thrown_away(folder: str | Path) -> bool:
    is_shared_memory = Path(folder).expanduser().resolve().is_relative_to("/dev")
    return os.environ.get(SANDBOXED_SETTING) == "1" and not is_shared_memory


def _download(suffixes: tuple[str, ...], download: Any, options: dict[str, Any]) -> Any:
    cache = _user_cache(options.get("cache_dir"))
    is_checkpoint = str(options.get("filename")).endswith(suffixes)
    if options.get("local_dir") is not None:
        with _downloading(is_checkpoint and _is_thrown_away(options["local_dir"])):
            return download(**options | {"cache_dir": cache})
    if is_checkpoint:
        with _downloading(is_hollow=True):
            return download(**options | {"cache_dir": _shadow(cache, options["repo_id"])})
    with _downloading(is_hollow=False):
        found = download(**options | {"cache_dir": cache})
    if not isinstance(found, str) or not Path(found).is_relative_to(cache):
        return found
    return str(_shadow(cache, options["repo_id"]) / Path(found).relative_to(cache))


def _in_shadow(function: Any, options: dict[str, Any]) -> Any:
    if getattr(_this_thread, "is_hollow", None) is not None:  # A download is looking for a copy.
        return function(**options)
    shadow = _shadow(_user_cache(options.get("cache_dir")), options["repo_id"])
    return function(**options | {"cache_dir": shadow})


def _fetch(url: str, headers: dict[str, str], start: int, end: int) -> bytes:
    http = importlib.import_module("huggingface_hub.utils._http")
    timeout = importlib.import_module("huggingface_hub.constants").HF_HUB_DOWNLOAD_TIMEOUT
    headers = headers | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    if hasattr(http, "http_stream_backoff"):
        request = http.http_stream_backoff("GET", url, headers=headers, timeout=timeout)
    else:  # Before release 1.0.
        request = http.http_backoff("GET", url, headers=headers, timeout=timeout, stream=True)
    with request as response:
        http.hf_raise_for_status(response)
        position = start if response.status_code == 206 else 0  # A mirror may ignore the range.
        chunks = getattr(response, "iter_bytes", None) or response.iter_content
        data = bytearray()
        for chunk in chunks(1 << 16):
            data += chunk[max(0, start - position) : end - position]
            position += len(chunk)
            if position >= end and response.status_code != 206:
                break
    if len(data) != end - start:
        raise OSError(f"{url} gave {len(data)} bytes from offset {start}, and not {end - start}")
    return bytes(data)


def _transfer(hollow: Any, transfer: Any, **options: Any) -> None:
    destination, name = Path(options["destination_path"]), options["filename"]
    size = options["expected_size"]
    if not getattr(_this_thread, "is_hollow", None) or size is None:
        transfer(**options)
        return
    fetch = functools.partial(_fetch, options["url_to_download"], options["headers"])
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        partial = os.path.join(folder, "partial")
        if hollow.write(partial, name, size, fetch):
            os.replace(partial, destination)
            with open(Path(os.environ[FOLDER_SETTING], SKIPPED_SIZES), "a") as skipped:
                print(size, file=skipped)
            return
    print(f"openreg fit: {name} has no headers, so all of it is downloaded", file=sys.stderr)
    transfer(**options)


def _change_downloads(hollow: Any, module: Any) -> None:
    stand_in = functools.partial(_download, hollow.SUFFIXES)
    module.hf_hub_download = _by_name(module.hf_hub_download, stand_in)
    module.try_to_load_from_cache = _by_name(module.try_to_load_from_cache, _in_shadow)
    transfer = module._download_to_tmp_and_move
    module._download_to_tmp_and_move = functools.partial(_transfer, hollow, transfer)


def _change_snapshots(module: Any) -> None:
    module.snapshot_download = _by_name(module.snapshot_download, _in_shadow)


def environment(folder: Path, is_sandboxed: bool) -> dict[str, str]:
    folder.mkdir()
    return {FOLDER_SETTING: str(folder), SANDBOXED_SETTING: str(int(is_sandboxed))}


def skipped_bytes(folder: Path) -> int:
    sizes = folder / SKIPPED_SIZES
    return sum(map(int, sizes.read_text().split())) if sizes.exists() else 0


def install(hollow: Any, when_imported: Callable[[str, Any, bool], object]) -> None:
    """`hollow` is the module of that name."""
    change = functools.partial(_change_downloads, hollow)
    when_imported("huggingface_hub.file_download", change, False)
    when_imported("huggingface_hub._snapshot_download", _change_snapshots, False)

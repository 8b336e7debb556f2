"""A Hugging Face Hub on loopback. Its checkpoints may be of any size, since they are never stored.

It answers the requests that `huggingface_hub` makes to download, with the Hub's status codes.
"""

import contextlib
import dataclasses
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import unquote, urlsplit

import torch

COMMIT = "c" * 40
TOKEN = "hf_of_the_test"
_KERNEL_VERSIONS = [
    {"name": f"v{number}", "ref": f"refs/heads/v{number}", "targetCommit": COMMIT}
    for number in range(1, 100)
]
_DTYPES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


@dataclasses.dataclass
class File:
    start: bytes
    size: int  # What comes after `start` is bytes of 1.

    @classmethod
    def of(cls, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        return cls(data, len(data))

    @property
    def hash(self):
        return hashlib.sha256(self.start).hexdigest()

    def read(self, start, end):
        return self.start[start:end].ljust(end - start, b"\1")


def safetensors_file(tensors):
    """Only their shapes and dtypes are used."""
    index, end = {"__metadata__": {"format": "pt"}}, 0
    for name, value in sorted(tensors.items(), key=lambda each: -each[1].itemsize):
        span = [end, end := end + value.nbytes]
        index[name] = {"dtype": _DTYPES[value.dtype], "shape": value.shape, "data_offsets": span}
    text = json.dumps(index).encode()
    text += b" " * (-len(text) % 8)
    return File(len(text).to_bytes(8, "little") + text, 8 + len(text) + end)


def transformers_files(model, shards=1):
    """What `save_pretrained` would write for a model, which may be on the meta device."""
    tied = getattr(model, "all_tied_weights_keys", {})
    tensors = [each for each in model.state_dict().items() if each[0] not in tied]
    model.config.architectures = [type(model).__name__]
    files = {"config.json": File.of(model.config.to_json_string().encode())}
    if shards == 1:
        return files | {"model.safetensors": safetensors_file(dict(tensors))}
    places = {}
    for shard in range(shards):
        name = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        files[name] = safetensors_file(dict(tensors[shard::shards]))
        places |= dict.fromkeys(dict(tensors[shard::shards]), name)
    return files | {"model.safetensors.index.json": File.of({"metadata": {}, "weight_map": places})}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        path = re.sub("^/kernels/", "/", path).replace("/api/kernels/", "/api/models/")
        api = re.fullmatch(
            r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/[^/]+/?(.*)|/refs)?", path
        )
        download = re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", path)
        name = (api or download or [None, None])[1]
        files = self.server.models.get(name)
        is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        if path.startswith("/api/organizations/"):
            self._send(200, {}, File.of({"trustedKernelPublisher": True}))
        elif files is None:
            self._send(404, {"X-Error-Code": "RepoNotFound"})
        elif api and path.endswith("/refs"):
            self._send(200, {}, File.of({"branches": _KERNEL_VERSIONS, "tags": [], "converts": []}))
        elif api:
            self._describe(name, files, api[2] == "tree", api[3] or "")
        elif name in self.server.gated and not is_allowed:
            self._send(401, {"X-Error-Code": "GatedRepo"})
        elif download[2] not in files:
            self._send(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        else:
            self._send_file(download[2], files[download[2]])

    do_HEAD = do_GET

    def _describe(self, name, files, is_tree, folder):
        siblings = [{"rfilename": each} for each in files]
        answer = {"id": name, "sha": COMMIT, "siblings": siblings, "tags": []}
        if is_tree:
            answer = [
                {"type": "file", "path": path, "size": file.size, "oid": file.hash[:40]}
                for path, file in files.items()
                if path.startswith(folder)
            ]
            if folder == "build":  # A kernel's, which has a folder for each of its builds.
                builds = {path.rpartition("/")[0] for path in files}
                answer = [{"type": "directory", "path": each, "oid": COMMIT} for each in builds]
        self._send(200, {}, File.of(answer))

    def _send_file(self, name, file):
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{file.hash}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if asked and self.server.takes_ranges:
            start, end = int(asked[1]), min(int(asked[2]) + 1, file.size)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
            self._send(206, headers, File.of(file.read(start, end)), name)
        else:
            self._send(200, headers, file, name)

    def _send(self, status, headers, body=None, name=None):
        size = body.size if body else 0
        self.send_response(status)
        for key, value in (headers | {"Content-Length": size}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        with contextlib.suppress(ConnectionError):  # The client has read enough.
            for start in range(0, size, 2**20):
                data = body.read(start, min(start + 2**20, size))
                self.server.sent.append((name, len(data)))
                self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class Hub(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.models = {}  # By name, each with its files by path.
        self.gated = set()
        self.takes_ranges = True
        self.sent = []  # The path and the length of each piece of a file.

    def environment(self, home):
        """For a client that uses nothing else, and keeps its cache in the folder `home`."""
        return {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


@contextlib.contextmanager
def serve():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()

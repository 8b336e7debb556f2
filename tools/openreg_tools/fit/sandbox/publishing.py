"""Keeps a dry run's invented numbers from experiment trackers and from the Hugging Face Hub."""

import functools
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# Their offline runs are files, which go with the sandbox.
OFFLINE_SWITCHES = {
    "AXOLOTL_DO_NOT_TRACK": "1",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_MODE": "OFFLINE",
    "COMET_START_ONLINE": "0",
    "DVC_STUDIO_OFFLINE": "true",
    "NEPTUNE_MODE": "offline",
    "SWANLAB_MODE": "offline",
    "WANDB_MODE": "offline",
}

# The Hub's own switch would stop downloads too. These do nothing, and other writes are refused.
_HUB_COMMITS = ("create_commit", "upload_file", "upload_folder")
_HUB_OTHERS = ("create_branch", "create_tag", "preupload_lfs_files", "upload_large_folder")
_HUB_API = re.compile(r"/api/(?!.*/paths-info/)|/info/lfs/")


def environment(folder: str) -> dict[str, str]:
    """MLflow has no offline mode, and gets a store of its own in `folder`."""
    store = f"file://{folder}/mlruns"
    return OFFLINE_SWITCHES | {"MLFLOW_TRACKING_URI": store, "MLFLOW_ALLOW_FILE_STORE": "true"}


def _keep_offline(tracker: Any) -> None:
    """A script's own `mode` would override the switch."""
    start = tracker.init

    @functools.wraps(start)
    def start_offline(*args: Any, **kwargs: Any) -> Any:
        mode = "disabled" if kwargs.get("mode") == "disabled" else "offline"
        return start(*args, **kwargs | {"mode": mode})

    tracker.init = start_offline


def _keep_mlflow_local(store: str, utils: Any) -> None:
    """Scripts name their server in code. Every client asks here for the one to use."""
    utils._resolve_tracking_uri = lambda tracking_uri=None: store


def _skip_hub_uploads(hub: Any) -> None:
    def create_repo(api: Any, repo_id: str, **options: object) -> Any:
        name = repo_id if "/" in repo_id else f"dry-run/{repo_id}"
        return hub.RepoUrl(f"{api.endpoint}/{name}", endpoint=api.endpoint)

    def commit(api: Any, *args: object, **options: Any) -> Any:
        print("openreg fit: an upload to the Hub was skipped", file=sys.stderr)
        url = f"{hub.constants.ENDPOINT}/dry-run/skipped/commit/{'0' * 40}"
        return hub.CommitInfo(
            commit_url=url, commit_message="", commit_description="", oid="0" * 40
        )

    def do_nothing(api: Any, *args: object, **options: object) -> None:
        return None

    stand_ins: dict[str, Any] = {"create_repo": create_repo}
    stand_ins |= dict.fromkeys(_HUB_COMMITS, commit)
    stand_ins |= dict.fromkeys(_HUB_OTHERS, do_nothing)
    for name, stand_in in stand_ins.items():
        if hasattr(hub.HfApi, name):
            setattr(hub.HfApi, name, _allowing_futures(stand_in))
            setattr(hub, name, getattr(hub.api, name))


def _allowing_futures(method: Any) -> Any:
    def call(api: Any, *args: Any, run_as_future: bool = False, **options: Any) -> Any:
        if run_as_future:
            return api.run_as_future(method, api, *args, **options)
        return method(api, *args, **options)

    return call


def _refuse_hub_writes(http: Any) -> None:
    def refuse_if_write(request: Any) -> None:
        url = str(request.url)
        is_write = request.method not in ("GET", "HEAD") and _HUB_API.search(url)
        if is_write or "xet-write-token" in url:
            raise http.OfflineModeIsEnabled(f"`openreg fit` publishes nothing, so not to {url}")

    if hook := getattr(http, "hf_request_event_hook", None):

        def check_and_prepare(request: Any) -> Any:
            refuse_if_write(request)
            return hook(request)

        http.hf_request_event_hook = check_and_prepare
    else:  # Before release 1.0.
        add_headers = http.UniqueRequestIdAdapter.add_headers

        def check_and_add_headers(adapter: Any, request: Any, **options: Any) -> None:
            refuse_if_write(request)
            add_headers(adapter, request, **options)

        http.UniqueRequestIdAdapter.add_headers = check_and_add_headers


def install(when_imported: Callable[[str, Callable[[ModuleType], None], bool], object]) -> None:
    local_store = os.environ.get("MLFLOW_TRACKING_URI", "")
    changes: dict[str, Callable[[Any], None]] = {
        "swanlab": _keep_offline,
        "wandb": _keep_offline,
        "mlflow.tracking._tracking_service.utils": functools.partial(
            _keep_mlflow_local, local_store
        ),
        "huggingface_hub.hf_api": _skip_hub_uploads,
        "huggingface_hub.utils._http": _refuse_hub_writes,
    }
    for name, change in changes.items():
        when_imported(name, change, False)

"""A dry run changes no file and leaves none, and the script cannot tell."""

import http.server
import json
import os
import random
import shutil
import threading
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# An overlay as the tests' user may have it, one in a user namespace, and Landlock.
HOSTS = ["this", "unprivileged", "container"]


def plant(tree, seed):
    rng = random.Random(seed)
    for number in range(60):
        folder = tree.joinpath(
            *(rng.choice(["a", "b c", "d,e:f"]) + str(n) for n in range(number % 4))
        )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}").write_bytes(b"a" + rng.randbytes(rng.randrange(5000)))


def snapshot(root):
    def describe(path):
        status = path.lstat()
        return status.st_mode, status.st_mtime_ns, path.is_file() and path.read_bytes()

    return {path: describe(path) for path in root.rglob("*")}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in (1, 2, 3))])
def test_random_operations_change_nothing_and_read_back_as_in_a_real_run(
    python, tmp_path, host, seed
):
    dry, real, elsewhere = (tmp_path / name for name in ("dry", "real", "elsewhere"))
    plant(dry / "tree", seed)
    plant(elsewhere, seed)
    shutil.copytree(dry, real)
    script = [HERE / "random_files.py", str(seed)]
    expected = python(*script, cwd=real).stdout
    assert snapshot(real / "tree").keys() != snapshot(dry / "tree").keys()

    before = snapshot(tmp_path)
    fit = [HERE / "hosts.py", host, "fit", "--gpu", "t4"]
    done = python(*fit, *script, elsewhere, dry / "tree", cwd=dry)
    assert snapshot(tmp_path) == before
    assert done.stdout.startswith(expected)


@pytest.mark.parametrize("host", HOSTS)
def test_a_script_saves_over_its_checkpoints_and_resumes_from_them(fit, tmp_path, host):
    (tmp_path / "out").mkdir()
    (tmp_path / "home").mkdir()
    for name in ("last.pt", "best.pt", "log.txt"):
        (tmp_path / "out" / name).write_bytes(b"real" * 2**19)
    before = snapshot(tmp_path / "out")
    code = """
        import os, pathlib, tempfile
        model = nn.Linear(1024, 1024, device="cuda")
        torch.save(model.state_dict(), "out/last.pt")
        with open("out/best.pt", "wb") as file:
            torch.save(model.state_dict(), file)
        with open("out/log.txt", "a") as file:
            file.write("more")
        os.replace(tempfile.mkstemp()[1], "out/moved")
        os.rename("out", "previous")
        pathlib.Path("~/.cache/mine").expanduser().mkdir(parents=True)
        assert os.path.getsize("previous/log.txt") == 2**21 + 4
        for name in ("last.pt", "best.pt"):
            model.load_state_dict(torch.load(f"previous/{name}"))
        assert list(torch.utils.data.DataLoader(range(4), 4, num_workers=1))[0].sum() == 6
    """
    result = fit(code, host=host, env={"HOME": str(tmp_path / "home")})
    assert result.report["stopped"] == "the script ended"
    assert snapshot(tmp_path / "out") == before
    assert sorted(os.listdir(tmp_path)) == ["home", "out", "script.py"]
    assert os.listdir(tmp_path / "home") == []


def test_landlock_says_why_a_write_elsewhere_was_refused(fit, tmp_path):
    result = fit(f"open({str(tmp_path / 'new')!r}, 'w')", host="container", status=2)
    assert "PermissionError" in result.verdict
    assert "could write nowhere else" in result.out


def test_without_a_sandbox_it_refuses_unless_told_not_to(python, fit, tmp_path):
    code = "torch.ones(1, device='cuda'); open('new', 'w')"
    (tmp_path / "script.py").write_text("open('new', 'w')")
    command = [HERE / "hosts.py", "bare", "fit", "--gpu", "t4", "script.py"]
    done = python(*command, cwd=tmp_path, check=False)
    assert (done.returncode, os.listdir(tmp_path)) == (2, ["script.py"])
    assert "--no-sandbox" in done.stderr
    fit(code, "--no-sandbox", host="bare")
    assert (tmp_path / "new").exists()


def test_saved_weights_take_neither_memory_nor_disk(fit):
    fit("""
        import io, os, pickle, resource, numpy, safetensors.torch
        import torch.distributed.checkpoint as dcp
        with torch.device("cuda"):
            model = nn.Sequential(*(nn.Linear(4096, 2048) for _ in range(64)))  # 2 GiB.
        weights = model.state_dict()
        torch.save(weights, "torch.pt")
        torch.save(weights | {"tied": model[0].weight.detach()}, buffer := io.BytesIO())
        pickle.dump(model, open("model.pickle", "wb"))
        safetensors.torch.save_file(weights, "model.safetensors")
        numpy.save("array.npy", torch.cat([each.weight.detach() for each in model]).cpu().numpy())
        dcp.save(weights, checkpoint_id=".", no_dist=True)

        buffer.seek(0)
        loaded = torch.load(buffer, map_location="cpu")
        assert loaded["tied"].is_cpu and loaded["tied"].data_ptr() == loaded["0.weight"].data_ptr()
        assert pickle.load(open("model.pickle", "rb"))[0].weight.is_cuda
        model.load_state_dict(torch.load("torch.pt", map_location="cpu"))
        model.load_state_dict(safetensors.torch.load_file("model.safetensors"))
        dcp.load(weights, checkpoint_id=".", no_dist=True)
        assert numpy.load("array.npy", mmap_mode="r").shape == (64 * 2048, 4096)
        assert sum(os.stat(name).st_blocks for name in os.listdir()) * 512 < 2**26
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20
    """)


def test_zeros_that_become_holes_read_back_as_written(fit):
    fit("""
        import os, numpy
        torch.ones(1, device="cuda")
        zeros, ones = bytes(2**20), b"1" * 2**20
        with open("file", "wb", buffering=0) as file:
            for block in (ones, ones, zeros):
                file.write(block)
            file.seek(5)
            file.write(zeros)
            os.pwrite(file.fileno(), zeros, 4 * 2**20)
        with open("file", "ab") as file:
            file.write(zeros)
            numpy.zeros(2**20, "u1").tofile(file)
        assert open("file", "rb").read() == b"11111" + zeros + ones[5:] + 5 * zeros
    """)


class Hub(http.server.BaseHTTPRequestHandler):
    """Has one file in every repository, and notes each request that would change something."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in (("X-Repo-Commit", "c" * 40), ("ETag", "e" * 40), ("Content-Length", 2)):
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.server.downloads.append(self.path)
        self.do_HEAD()
        self.wfile.write(b"{}")

    def do_POST(self):
        self.server.writes.append(self.path)
        self.send_error(400)

    do_PUT = do_DELETE = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.writes, server.downloads = [], []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        server.env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": "x"}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_nothing_is_published(fit, hub):
    code = """
        import os, subprocess, huggingface_hub as hub, pytest
        torch.ones(1, device="cuda")
        name = hub.create_repo("me/model").repo_id
        hub.upload_folder(repo_id=name, folder_path=".", run_as_future=True).result()
        upload = "import huggingface_hub as hub; "
        upload += "hub.upload_file(path_or_fileobj=b'', path_in_repo='a', repo_id='me/a')"
        subprocess.run([sys.executable, "-c", upload], check=True)
        with pytest.raises(hub.errors.OfflineModeIsEnabled):
            hub.delete_repo(name)
        assert os.environ["WANDB_MODE"] == "offline"
        assert os.environ["AXOLOTL_DO_NOT_TRACK"] == "1"
        assert os.environ["MLFLOW_TRACKING_URI"].startswith("file:")
    """
    fit(code, env=hub.env | {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": hub.env["HF_ENDPOINT"]})
    assert hub.writes == []


def test_a_tracker_is_offline_whatever_mode_the_script_asks_for(fit, tmp_path):
    for name in ("swanlab", "wandb"):
        (tmp_path / f"{name}.py").write_text("def init(mode=None):\n    return mode")
    code = """
        import swanlab, wandb
        torch.ones(1, device="cuda")
        for tracker, online in (swanlab, "cloud"), (wandb, "online"):
            assert tracker.init(mode=online) == "offline"
            assert tracker.init(mode="disabled") == "disabled"
    """
    assert fit(code).report["complete"]


@pytest.mark.parametrize("host", ["this", "container"])
def test_a_download_is_kept_but_not_what_is_saved_beside_it(fit, hub, tmp_path, host):
    code = """
        import os, huggingface_hub
        path = huggingface_hub.hf_hub_download("me/model", "config.json")
        torch.save(torch.ones(1, device="cuda"), os.path.dirname(path) + "/model.pt")
    """
    fit(code, env=hub.env, host=host)
    fit(code + "    open(path, 'w').write('invented')", env=hub.env, host=host)
    (kept,) = tmp_path.glob("hf/hub/models--me--model/snapshots/*/*")
    assert json.loads(kept.read_text()) == {}
    assert [each for each in hub.downloads if "resolve" in each] == [
        "/me/model/resolve/main/config.json"
    ]


def test_the_interpreters_own_startup_still_runs(fit, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.is_customized = True")
    fit(
        "torch.ones(1, device='cuda'); sys.is_customized",
        env={"PYTHONPATH": str(tmp_path / "site")},
    )

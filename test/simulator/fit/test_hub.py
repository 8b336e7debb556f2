"""Models come from the Hub without their weights. See Note [Hollow checkpoints]."""

import io
import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
from openreg_tools.fit.sandbox import hollow

from .local_hub import TOKEN, File, safetensors_file, serve, transformers_files

MIB = 2**20
WEIGHTS = {"weight": torch.empty(1024, 1024, device="meta")}


@pytest.fixture
def hub():
    with serve() as server:
        server.models["org/small"] = {
            "config.json": File.of({}),
            "model.safetensors": safetensors_file(WEIGHTS),
        }
        yield server


def cached(tmp_path):
    found = (each for each in tmp_path.rglob("hf/hub/models--*/snapshots/*/**/*") if each.is_file())
    return sorted(each.name for each in found)


def test_transformers_and_diffusers_fetch_headers_and_no_weights(fit, hub, tmp_path):
    from diffusers import DDPMScheduler, UNet2DModel
    from transformers import LlamaConfig, LlamaForCausalLM

    with torch.device("meta"):
        llama = LlamaForCausalLM(LlamaConfig(num_hidden_layers=4)).bfloat16()
        unet = UNet2DModel()
    index = {"unet": ["diffusers", "UNet2DModel"], "scheduler": ["diffusers", "DDPMScheduler"]}
    hub.models["org/llama"] = transformers_files(llama, shards=3)
    hub.models["org/ddpm"] = {
        "model_index.json": File.of(index | {"_class_name": "DDPMPipeline"}),
        "scheduler/scheduler_config.json": File.of(DDPMScheduler().to_json_string().encode()),
        "unet/config.json": File.of(unet.to_json_string().encode()),
        "unet/diffusion_pytorch_model.safetensors": safetensors_file(unet.state_dict()),
    }
    hub.gated.add("org/llama")
    code = """
        from diffusers import DiffusionPipeline
        from transformers import AutoModelForCausalLM
        llama = AutoModelForCausalLM.from_pretrained("org/llama", device_map="cuda")
        pipeline = DiffusionPipeline.from_pretrained("org/ddpm").to("cuda")
    """
    result = fit(code, env=hub.environment(tmp_path / "hf") | {"HF_TOKEN": TOKEN})
    size = sum(each.nbytes for model in (llama, unet) for each in model.parameters())
    assert result.report["uses"]["parameters"] == pytest.approx(size, rel=0.02)
    assert sum(length for _, length in hub.sent) < MIB
    assert "3.0 GiB of weights were not downloaded" in result.out
    assert "config.json" in cached(tmp_path)
    assert all(name.endswith(".json") for name in cached(tmp_path))


def test_the_guides_script_follows_all_the_advice(fit, hub, tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    with torch.device("meta"):
        llama = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2)).bfloat16()
    hub.models["org/llama"] = transformers_files(llama)
    example = Path(__file__).parents[3] / "examples" / "finetune.py"
    code = f"import runpy; runpy.run_path({str(example)!r})"
    arguments = ["org/llama", "--batch", "1", "--chunked-loss", "--checkpointing", "--adam-8bit"]
    report = fit(code, arguments=arguments, env=hub.environment(tmp_path / "hf")).report
    uses = report["uses"]
    assert uses["optimizer_state"] == pytest.approx(uses["parameters"], rel=0.03)
    assert uses["activations"] < 2048 * 32000 * 4  # The logits in float32.


LOAD = """
    import huggingface_hub, safetensors.torch
    torch.ones(1, device="cuda")
    def largest(**options):
        folder = huggingface_hub.snapshot_download("org/small", **options)
        return safetensors.torch.load_file(f"{folder}/model.safetensors")["weight"].max()
"""


@pytest.mark.parametrize(("host", "options"), [("container", []), ("this", ["--no-sandbox"])])
def test_no_hollow_file_is_left_even_by_a_run_that_is_killed(fit, hub, tmp_path, host, options):
    code = """
    assert largest() == 0 and largest(cache_dir="own") == 0
    assert (largest(local_dir="local") == 0) == (sys.argv[1:] == [])
    import os; os.kill(os.getpid(), 9)
    """
    env = hub.environment(tmp_path / "hf")
    result = fit(LOAD + code, *options, arguments=options, env=env, host=host, status=2)
    assert "SIGKILL" in result.verdict
    large = [each for each in tmp_path.rglob("*") if each.stat().st_size > MIB]
    assert large == ([tmp_path / "local/model.safetensors"] if options else [])
    assert all(each.read_bytes().endswith(b"\1") for each in large)


def test_weights_in_the_cache_are_used_and_work_offline(fit, python, hub, tmp_path):
    env = hub.environment(tmp_path / "hf")
    python("-c", "import huggingface_hub as hub; hub.snapshot_download('org/small')", env=env)
    hub.sent.clear()
    result = fit(LOAD + "    assert largest() > 0", env=env | {"HF_HUB_OFFLINE": "1"})
    assert (hub.sent, result.report["notes"]) == ([], [])
    assert cached(tmp_path) == ["config.json", "model.safetensors"]


def test_the_hubs_own_errors_reach_the_script(fit, hub, tmp_path):
    hub.gated.add("org/small")
    hub.takes_ranges = False
    code = f"""
    import pytest
    from huggingface_hub import errors, hf_hub_download
    with pytest.raises(errors.GatedRepoError):
        hf_hub_download("org/small", "model.safetensors")
    with pytest.raises(errors.RepositoryNotFoundError):
        hf_hub_download("org/missing", "model.safetensors")
    with pytest.raises(errors.EntryNotFoundError):
        hf_hub_download("org/small", "other.safetensors", token="{TOKEN}")
    with pytest.raises(errors.LocalEntryNotFoundError):
        hf_hub_download("org/small", "model.safetensors", token="{TOKEN}", local_files_only=True)
    assert largest(token="{TOKEN}") == 0  # From a mirror that ignores ranges.
    """
    fit(LOAD + code, env=hub.environment(tmp_path / "hf"))


def test_a_checkpoint_larger_than_the_host_loads(fit, hub, tmp_path):
    weights = {f"{each}": torch.empty(2**33, device="meta") for each in range(16)}
    hub.models["org/small"]["model.safetensors"] = safetensors_file(WEIGHTS | weights)
    fit(LOAD + "    assert largest() == 0", env=hub.environment(tmp_path / "hf"))


def copy_of(tmp_path, name, data):
    """Gives its path, or None if it cannot be hollow, and the bytes that were fetched."""
    lengths = []

    def fetch(start, end):
        lengths.append(end - start)
        return data[start:end]

    is_hollow = hollow.write(str(tmp_path / name), name, len(data), fetch)
    return tmp_path / name if is_hollow else None, sum(lengths)


def saved(tensors, **options):
    file = io.BytesIO()
    torch.save(tensors, file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [
        ("model.safetensors", safetensors.torch.save, safetensors.torch.load_file),
        ("pytorch_model.bin", saved, torch.load),
        ("pytorch_model.bin", saved, lambda path: torch.load(path, mmap=True)),
    ],
)
def test_a_hollow_file_keeps_shapes_and_small_settings(tmp_path, name, save, load):
    settings = torch.tensor(list(json.dumps({"quant_type": "nf4"}).encode()), dtype=torch.uint8)
    tensors = {"a": torch.ones(512, 1024), "settings": settings, "b": torch.ones(999, 999).half()}
    path, fetched = copy_of(tmp_path, name, save(tensors))
    loaded = load(path)
    assert fetched < MIB / 8
    assert torch.equal(loaded.pop("settings"), settings)
    for key, value in loaded.items():
        assert (value.shape, value.dtype) == (tensors[key].shape, tensors[key].dtype)
        assert value.flatten()[1024:].count_nonzero() == 0


@pytest.mark.parametrize(
    "data", [saved([torch.ones(9)], _use_new_zipfile_serialization=False), b"PK, but no zip", b""]
)
def test_a_file_without_headers_cannot_be_hollow(tmp_path, data):
    assert copy_of(tmp_path, "model.bin", data)[0] is None


@pytest.mark.parametrize("data", [b"", b"\xff" * 99, b"\2\0\0\0\0\0\0\0[]"])
def test_a_broken_header_is_for_safetensors_to_refuse(tmp_path, data):
    path, _ = copy_of(tmp_path, "model.safetensors", data)
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.load_file(path)


@pytest.mark.parametrize(("is_quantized", "status"), [(True, 1), (False, 0)])
def test_a_model_that_overflows_its_device_map(fit, hub, tmp_path, is_quantized, status):
    """Transformers refuses to offload quantized weights, and offloads the others."""
    from transformers import LlamaConfig, LlamaForCausalLM

    with torch.device("meta"):
        llama = LlamaForCausalLM(LlamaConfig(num_hidden_layers=12)).bfloat16()
    hub.models["org/llama"] = transformers_files(llama)
    code = f"""
        from transformers import AutoModelForCausalLM, BitsAndBytesConfig
        config = BitsAndBytesConfig(load_in_4bit=True) if {is_quantized} else None
        model = AutoModelForCausalLM.from_pretrained(
            "org/llama", device_map="auto", quantization_config=config
        )
    """
    env = hub.environment(tmp_path / "hf")
    result = fit(code, "--memory", "2GiB", env=env, status=status)
    assert ("put some weights on the host" in result.out) != is_quantized
    if is_quantized:
        layers = sum(each.numel() for each in llama.model.layers.parameters())
        assert result.report["uses"]["parameters"] > layers / 2

"""What the report says about modules, about changes to the script, and about other cards."""

import json

import pytest
from openreg_tools.fit import meter

MIB, GIB = 2**20, 2**30

# It trains once for each argument, with the changes that the argument names.
TRAINING = """
    import gc, json
    from torch.utils.checkpoint import checkpoint

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(2048)
            self.mlp = nn.Sequential(nn.Linear(2048, 8192), nn.GELU(), nn.Linear(8192, 2048))

        def forward(self, x):
            return x + self.mlp(self.norm(x))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.head = nn.Embedding(32768, 2048), nn.Linear(2048, 32768)
            self.layers = nn.ModuleList(Layer() for _ in range(8))

        def loss(self, x, words):
            return F.cross_entropy(self.head(x).float(), words)

        def forward(self, words, changes):
            x = self.embedding(words)
            for layer in self.layers:
                again = "checkpointing" in changes
                x = checkpoint(layer, x, use_reentrant=False) if again else layer(x)
            x, words = x.flatten(0, 1), words.flatten()
            if "chunked_loss" not in changes:
                return self.loss(x, words)
            chunks = zip(x.split(256), words.split(256))
            return sum(checkpoint(self.loss, *each, use_reentrant=False) for each in chunks)

    def train(changes):
        with torch.device("meta"):
            model = Model()
        if "sharding" in changes:
            from torch.distributed.fsdp import fully_shard
            torch.distributed.init_process_group("nccl", rank=0, world_size=changes["sharding"])
            for module in [*model.layers, model]:
                fully_shard(module)
        model.to_empty(device="cuda")
        if "compiled" in changes:
            model.compile(backend=changes["compiled"])
        if "8bit_optimizer" in changes:
            from bitsandbytes.optim import AdamW8bit
            optimizer = AdamW8bit(model.parameters())
        else:
            optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            words = torch.randint(32768, (changes.get("batch", 8), 2048), device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(words, changes)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if "sharding" in changes:
            torch.distributed.destroy_process_group()

    for text in sys.argv[1:]:
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        train(json.loads(text))
        print("peak", torch.cuda.max_memory_allocated())
"""


def changes_of(advice):
    return {each["name"]: each["value"] for each in advice["changes"]}


@pytest.fixture(scope="module")
def too_large(fit_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("too_large")
    return fit_in(folder, TRAINING, "--memory", "9GiB", arguments=["{}"])


def test_following_each_advice_saves_what_it_promised(fit, too_large):
    advice = too_large.report["advice"]
    advice = [each for each in advice if changes_of(each).keys() != {"expandable_segments"}]
    alone = {each["changes"][0]["name"] for each in advice if len(each["changes"]) == 1}
    assert alone == {"batch", "checkpointing", "chunked_loss", "8bit_optimizer", "sharding"}
    assert (len(advice[-1]["changes"]) > 1, advice[-1]["verdict"]) == (True, "fits")
    arguments = [json.dumps(changes_of(each)) for each in advice]
    lines = fit(TRAINING, "--steps", "99", arguments=arguments).out.splitlines()
    peaks = [int(line.split()[1]) for line in lines if line.startswith("peak ")]
    saved = [too_large.report["peak_allocated"] - each for each in peaks]
    assert saved == pytest.approx([each["saves"] for each in advice], rel=0.1)
    assert "as estimated from this run" in too_large.out


def test_a_change_that_has_been_made_is_not_advised(fit):
    made = {"batch": 1, "checkpointing": None, "chunked_loss": None, "sharding": 2}
    env = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    result = fit(TRAINING, "--memory", "4GiB", arguments=[json.dumps(made)], env=env, status=1)
    (advice,) = result.report["advice"]
    assert changes_of(advice).keys() == {"sharding"}
    more = made | changes_of(advice)
    after = fit(TRAINING, "--memory", "4GiB", arguments=[json.dumps(more)], env=env).report
    saved = result.report["peak_allocated"] - after["peak_allocated"]
    assert saved == pytest.approx(advice["saves"], rel=0.1)


@pytest.mark.needs("inductor")
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)])
def test_compiled_layers_get_advice_on_checkpointing(fit, backend):
    def run(**changes):
        arguments = [json.dumps({"compiled": backend, "batch": 16, **changes})]
        return fit(TRAINING, "--memory", "4GiB", arguments=arguments, status=1).report

    before = run()
    (advice,) = (each for each in before["advice"] if changes_of(each).keys() == {"checkpointing"})
    after = run(checkpointing=None)
    saved = before["peak_allocated"] - after["peak_allocated"]
    assert saved == pytest.approx(advice["saves"], rel=0.1)
    assert not any("checkpointing" in changes_of(each) for each in after["advice"])


def test_gaps_in_the_cache_get_expandable_segments_and_nothing_else(fit):
    code = """
        torch.empty(10 * 2**28, device="cuda")
        pinning = torch.empty(2**28, device="cuda")
        torch.empty(10 * 2**28, device="cuda")
    """
    (advice,) = fit(code, gpu="t4", status=1).report["advice"]
    assert (changes_of(advice), advice["verdict"]) == ({"expandable_segments": None}, "fits")
    assert advice["saves"] == pytest.approx(9 * GIB, rel=0.01)


def test_the_layers_of_a_model_are_named_together(too_large):
    report = too_large.report
    sizes = {(each["module"], each["use"]): each["bytes"] for each in report["holders"]}
    weights = 8 * 2 * 2048 * 8192 * 4
    assert sizes["layers.*.mlp", "parameters"] == pytest.approx(weights, rel=0.001)
    assert sizes["layers.*.mlp", "optimizer_state"] == pytest.approx(2 * weights, rel=0.001)
    assert sizes["layers.*.mlp", "activations"] > 4 * GIB
    assert ("Model", "temporaries") in sizes  # The backward pass of the loss.
    assert report["ran_out"]["module"] is not None
    assert "layers.*.mlp" in too_large.out
    assert "losses that the script printed mean nothing" in too_large.out


def test_quantized_weights_and_their_scales_are_parameters(fit):
    code = """
        import bitsandbytes as bnb
        layers = [
            bnb.nn.LinearNF4(4096, 4096, bias=False),
            bnb.nn.Linear8bitLt(4096, 4096, bias=False, has_fp16_weights=False),
        ]
        model = nn.Sequential(*layers).half().cuda()
        kept = model(torch.ones(8, 4096, device="cuda").half()), torch.empty(2**28, device="cuda")
    """
    uses = fit(code).report["uses"]
    nested_scales, row_scales = 4096 * 4096 // 64, 4 * 4096
    assert uses["parameters"] >= 8 * MIB + nested_scales + 16 * MIB + row_scales
    assert uses["activations"] <= GIB + 8 * 4096 * 2 + 1024


GROWING = """
    x = torch.ones(4, 8, 512, 64, device="cuda", dtype=torch.bfloat16)
    F.scaled_dot_product_attention(x, x, x)
    for size in range(15, 19):
        torch.empty(size * 2**28, device="cuda")
"""


def test_one_run_answers_for_every_card(fit):
    """A smaller card empties its cache, and so needs less than this one has reserved."""
    result = fit(GROWING)
    assert result.report["needed"] > 66 * GIB
    assert result.report["advice"] == []
    cards = {each["card"]: each for each in result.report["cards"]}
    assert (cards["t4"]["verdict"], cards["l4"]["verdict"]) == ("does not fit", "fits")
    assert cards["l4"]["needed"] == pytest.approx(fit(GROWING, gpu="l4").report["needed"], rel=0.01)
    assert cards["a100"]["needed"] == result.report["needed"]
    differing = [cards[each]["other_kernels"] for each in ("t4", "l4", "h100")]
    assert differing == [["attention", "bfloat16"], [], ["attention"]]
    assert result.report["smallest_card"] in ("a10g", "l4")
    assert "  l4 " in result.out
    assert "  t4 " not in result.out


def test_a_script_that_limits_its_share_gets_advice_for_that_share(fit):
    code = """
        torch.cuda.set_per_process_memory_fraction(0.1)
        nn.ReLU()(torch.empty(16, 2**27, device="cuda"))
    """
    report = fit(code, status=1).report
    assert report["cards"] == []
    assert [changes_of(each) for each in report["advice"]] == [{"batch": 4}]


def test_progress_is_read_from_what_the_script_has_left(tmp_path):
    assert "has not used the GPU yet" in meter.describe(tmp_path, 15)
    (tmp_path / "7.journal").write_text(f"peak 0 5 {GIB}\nraised\npeak 0 9 {3 * GIB}\npeak 0")
    assert "no optimizer step yet, with a peak of 3.0 GiB" in meter.describe(tmp_path, 30)
    (tmp_path / "7.steps").write_text("2")
    assert "after 45 s, optimizer step 2 is done" in meter.describe(tmp_path, 45)

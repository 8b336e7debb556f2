"""Programs of the size and the kind that people ask about."""

import pytest

GIB = 2**30
# Each script ends by checking what it took of the host.
FRUGAL = """
        import resource
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * 2**20
"""
SEVEN_BILLION = 6_738_415_616


@pytest.mark.parametrize(("gpu", "status"), [("h100", 0), ("rtx4090", 1)])
def test_training_a_llama_of_seven_billion(fit, gpu, status):
    code = """
        from transformers import AutoModelForCausalLM, LlamaConfig
        with torch.device("cuda"):
            model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            words = torch.randint(32000, (1, 512), device="cuda")
            model(words, labels=words).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    """
    uses = fit(code + FRUGAL, gpu=gpu, status=status).report["uses"]
    assert uses["gradients"] == 2 * SEVEN_BILLION
    assert uses["optimizer_state"] == 4 * SEVEN_BILLION


def test_one_rank_of_sixty_four_trains_a_llama_of_seventy_billion(fit):
    code = """
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
        from transformers import AutoModelForCausalLM, LlamaConfig
        torch.distributed.init_process_group("nccl")
        config = LlamaConfig(
            hidden_size=8192, intermediate_size=28672, num_hidden_layers=80,
            num_attention_heads=64, num_key_value_heads=8, use_cache=False,
        )
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config)
        for module in [*model.model.layers, model]:
            fully_shard(module, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
        model.to_empty(device="cuda")
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            words = torch.randint(32000, (1, 512), device="cuda")
            model(words, labels=words).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    """
    report = fit(code + FRUGAL, "--world-size", "64", gpu="h100").report
    assert report["uses"]["optimizer_state"] == pytest.approx(8 * 68.98e9 / 64, rel=0.02)


def test_loading_and_generating(fit, tmp_path):
    """The checkpoint has 13 GB, and is a sparse file."""
    code = """
        import json, struct
        from transformers import AutoModelForCausalLM, LlamaConfig
        with torch.device("meta"):
            shapes = AutoModelForCausalLM.from_config(LlamaConfig())
        shapes.config.save_pretrained("llama")
        index, end = {"__metadata__": {"format": "pt"}}, 0
        for name, value in shapes.state_dict().items():
            span = [end, end := end + 2 * value.numel()]
            index[name] = {"dtype": "BF16", "shape": value.shape, "data_offsets": span}
        text = json.dumps(index).encode().ljust(2**16 - 8)
        with open("llama/model.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            file.truncate(2**16 + end)

        model = AutoModelForCausalLM.from_pretrained("llama", dtype="bfloat16", device_map="cuda")
        prompt = torch.randint(3, 32000, (2, 100)).cuda()
        for samples in (False, True):
            text = model.generate(prompt, max_new_tokens=5, do_sample=samples, top_p=0.9)
            assert text.shape == (2, 105)
        del model
        model = AutoModelForCausalLM.from_pretrained("llama", dtype="bfloat16").to("cuda")
    """
    report = fit(code + FRUGAL, gpu="rtx4090").report
    assert report["uses"]["parameters"] == pytest.approx(2 * SEVEN_BILLION, rel=1e-4)
    assert report["notes"] == []


def test_a_trainer_with_lora(fit, tmp_path):
    code = """
        from peft import LoraConfig, get_peft_model
        from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments
        with torch.device("cuda"):
            config = LlamaConfig(num_hidden_layers=4)
            model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        model = get_peft_model(model, LoraConfig(r=16, task_type="CAUSAL_LM"))
        data = [{"input_ids": row, "labels": row} for row in torch.randint(32000, (64, 256))]
        options = TrainingArguments("out", bf16=True, logging_steps=1, save_steps=3)
        Trainer(model, options, train_dataset=data).train()
    """
    report = fit(code).report
    assert report["uses"]["optimizer_state"] == pytest.approx(4 * 4 * 4096 * 16 * 8, rel=0.01)
    assert report["steps"] > 3  # Past its first save.
    assert list(tmp_path.glob("out")) == []


def test_a_lightning_module(fit, tmp_path):
    code = """
        import lightning

        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = nn.Sequential(nn.Linear(512, 8192), nn.ReLU(), nn.Linear(8192, 10))

            def training_step(self, batch):
                loss = F.cross_entropy(self.net(batch[0]), batch[1])
                self.log("loss", loss, prog_bar=True)
                return loss

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        data = torch.utils.data.TensorDataset(torch.randn(768, 512), torch.randint(10, (768,)))
        loader = torch.utils.data.DataLoader(data, 256, num_workers=1, pin_memory=True)
        lightning.Trainer(precision="16-mixed", max_epochs=2).fit(Module(), loader)
    """
    assert fit(code).report["steps"] == 6
    assert list(tmp_path.rglob("*.ckpt")) == []


def test_a_timm_loop(fit):
    code = """
        import timm.loss, timm.optim, timm.utils
        model = timm.create_model("resnet50").cuda().to(memory_format=torch.channels_last)
        optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-3)
        average, scaler = timm.utils.ModelEmaV3(model), timm.utils.NativeScaler()
        while True:
            images, labels = torch.randn(64, 3, 224, 224).cuda(), torch.randint(1000, (64,)).cuda()
            with torch.autocast("cuda"):
                loss = timm.loss.LabelSmoothingCrossEntropy()(model(images), labels)
            optimizer.zero_grad()
            scaler(loss, optimizer, clip_grad=1.0, parameters=model.parameters())
            average.update(model)
    """
    report = fit(code).report
    assert "steady" in report["stopped"]
    assert 2 * GIB < report["uses"]["activations"] < 4 * GIB

"""PEFT's comparison of ways to fine-tune FLUX.2 klein 4B, with its peaks from one L40S.

The figures and settings are from `method_comparison/image-gen/results` of huggingface/peft
(Apache-2.0), at commit 5d602fdb. These are all of its results. Each is the reserved peak of
training with checkpointing, on batches of two images of 512 pixels, while DINOv2 waits on the card.
"""

import sys
from typing import Any, NamedTuple

import diffusers
import peft
import torch
import transformers

from benchmarks.published import announce, start_afresh

BATCH, IMAGES, SIDE, CHANNELS, WORDS, FEATURES = 2, 14, 32, 128, 512, 7680
STEPS = 3
LAYERS = [
    *("to_q", "to_k", "to_v", "to_out.0", "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out"),
    *("linear_in", "linear_out", "to_qkv_mlp_proj"),
]


class Result(NamedTuple):
    method: str | None  # None trains all the weights.
    settings: dict[str, Any]
    trained: int  # Parameters, which show that the model is the one that was measured.
    reserved: int


def _rank(rank: int, **others: Any) -> dict[str, Any]:
    return {"r": rank, **others}


_SCHEDULE = {"init_r": 32, "tinit": 100, "tfinal": 200, "total_step": 750}
RESULTS = {
    "full": Result(None, {}, 3875544576, 39873150976),
    "lora": Result("LORA", _rank(32), 38338560, 10708058112),
    "lora-64": Result("LORA", _rank(64), 76677120, 11383341056),
    "dora": Result("LORA", _rank(64, use_dora=True), 77568000, 13176406016),
    "adalora": Result("ADALORA", _SCHEDULE, 38341120, 11630804992),
    "boft": Result("BOFT", {"boft_n_butterfly_factor": 2}, 2119680, 17368612864),
    "c3a": Result("C3A", {}, 11427840, 11586764800),
    "deft": Result("DEFT", _rank(32, decomposition_method="qr"), 38338560, 11842617344),
    "deft-para": Result(
        "DEFT", _rank(32, decomposition_method="qr", para=True), 28508160, 11033116672
    ),
    "delora": Result("DELORA", _rank(32), 38338640, 10563354624),
    "fourierft": Result("FOURIERFT", {"n_frequency": 2000}, 160000, 12935233536),
    "frod": Result("FROD", {"runtime_offload_base_weight": True}, 15406630, 10731126784),
    "glora": Result("GLORA", _rank(32), 76677120, 12125732864),
    "gralora": Result("GRALORA", {}, 38338560, 10729029632),
    "hra": Result("HRA", _rank(32), 9830400, 47359983616),
    "ia3": Result("IA3", {"feedforward_modules": LAYERS}, 307200, 9586081792),
    "lily": Result("LILY", {}, 14554112, 10624172032),
    "ln_tuning": Result("LN_TUNING", {"target_modules": ["norm_q", "norm_k"]}, 6400, 9609150464),
    "loha": Result("LOHA", _rank(32), 76677120, 12691963904),
    "lokr": Result("LOKR", _rank(32, alpha=32), 783360, 10846470144),
    "miss": Result("MISS", _rank(32), 28508160, 10561257472),
    "oft": Result("OFT", {}, 4761600, 9669967872),
    "peanut": Result("PEANUT", {}, 57016320, 12398362624),
    "psoft": Result("PSOFT", {}, 44800, 10536091648),
    "pvera": Result("PVERA", _rank(32), 896000, 10567548928),
    "randlora": Result("RANDLORA", {}, 23838720, 11456741376),
    "road": Result("ROAD", {}, 890880, 11345592320),
    "shira": Result("SHIRA", {}, 38338560, 11054088192),
    "vblora": Result("VBLORA", _rank(32), 38404096, 10705960960),
    "vera": Result("VERA", _rank(32), 893440, 10565451776),
    "waveft": Result("WAVEFT", {}, 207360, 12985565184),
}
# These are run only if named. The first three spend minutes on the host before they train. SHiRA
# counts the ones of a large mask, for which a dry run has only a bound, and so it fails.
WITHOUT_FIGURE = ("fourierft", "frod", "waveft", "shira")


def _build(result: Result) -> Any:
    """The adapters are made on the card, and the model then waits on the host."""
    with torch.device("meta"):
        model: Any = diffusers.Flux2Transformer2DModel(
            num_layers=5,
            num_single_layers=20,
            num_attention_heads=24,
            joint_attention_dim=FEATURES,
            guidance_embeds=False,
        )
    model.bfloat16().to_empty(device="cuda").enable_gradient_checkpointing()
    if result.method is not None:
        settings = {"peft_type": result.method, "target_modules": LAYERS} | result.settings
        model = peft.get_peft_model(model, peft.get_peft_config(settings))
    trained = sum(each.numel() for each in model.parameters() if each.requires_grad)
    if trained != result.trained:
        raise ValueError(f"{trained} parameters are trained, and {result.trained} were.")
    return model.cpu().train()


def _step(model: Any, optimizer: Any, images: torch.Tensor, prompts: torch.Tensor) -> None:
    chosen = torch.arange(BATCH, device="cuda")
    images, prompts = images[chosen], prompts[chosen]
    noise = torch.randn_like(images)
    optimizer.zero_grad()
    (prediction,) = model(
        hidden_states=(images + noise) / 2,
        timestep=torch.rand(BATCH, device="cuda"),
        encoder_hidden_states=prompts,
        txt_ids=torch.zeros(BATCH, WORDS, 4, dtype=torch.long, device="cuda"),
        img_ids=torch.zeros(BATCH, SIDE * SIDE, 4, dtype=torch.long, device="cuda"),
        return_dict=False,
    )
    (prediction.float() - (noise - images).float()).square().mean().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


def train(result: Result) -> int:
    model = _build(result)
    start_afresh()
    with torch.device("cuda"):
        judge = transformers.Dinov2Model(transformers.Dinov2Config(image_size=518, patch_size=14))
        prompts = torch.zeros(IMAGES, WORDS, FEATURES, dtype=torch.bfloat16)
        images = torch.zeros(IMAGES, SIDE * SIDE, CHANNELS, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    start_afresh()
    for step in range(1, STEPS + 1):
        _step(model, optimizer, images, prompts)
        if result.method == "ADALORA":
            model.base_model.update_and_allocate(step)
    del judge
    return torch.cuda.max_memory_reserved()


if __name__ == "__main__":
    usual = [name for name in RESULTS if name not in WITHOUT_FIGURE]
    for name in sys.argv[2:] or usual:  # The first argument is the card.
        announce("adapters", name, RESULTS[name].reserved, train(RESULTS[name]))

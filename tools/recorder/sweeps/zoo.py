"""The models of the sweep `models`, each with its inputs. Nothing is downloaded."""

# ruff: noqa: SIM905  # A list would take a line for each name.

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import zeros

#: A model, and the keyword arguments of its forward.
Job = tuple[torch.nn.Module, dict[str, Any]]

_TIMM = """
    resnet50 resnext50_32x4d wide_resnet50_2 densenet121 vgg16 inception_v3 xception41
    mobilenetv2_100 mobilenetv3_large_100 efficientnet_b0 tf_efficientnetv2_s regnety_032
    convnext_base convnextv2_tiny nfnet_l0 resnest50d ghostnet_100 hrnet_w18 dla60
    vit_base_patch16_224 deit_small_patch16_224 beit_base_patch16_224 eva02_base_patch14_224
    swin_base_patch4_window7_224 swinv2_tiny_window8_256 cait_s24_224 xcit_small_12_p16_224
    maxvit_tiny_tf_224 coatnet_0_rw_224 levit_256 mobilevit_s pvt_v2_b2 mixer_b16_224
    poolformer_s24 efficientformer_l1 seresnet50 repvgg_b1 cspdarknet53 mnasnet_100 rexnet_150
    edgenext_small fastvit_sa12 davit_tiny twins_svt_small focalnet_tiny_srf volo_d1_224
    gcvit_tiny crossvit_small_240
""".split()
# By Transformers' model type. Each has the size of the type's default configuration.
_CAUSAL = """
    gpt2 llama mistral qwen2 qwen3 gemma gemma2 phi phi3 opt bloom falcon gptj olmo2 stablelm
    starcoder2 gpt_neo granite biogpt gemma3_text smollm3 mpt xglm
""".split()
_MASKED = "bert roberta distilbert albert deberta-v2 electra modernbert mpnet roformer".split()
_TRANSLATING = "t5 bart marian pegasus".split()
_CLASSIFYING_IMAGES = "vit dinov2 swin convnext segformer".split()


def _timm(name: str) -> Job:
    model = importlib.import_module("timm").create_model(name)
    return model, {"x": zeros(32, *model.pretrained_cfg["input_size"])}


def _transformer(task: str, kind: str, dtype: torch.dtype) -> Any:
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.for_model(kind)
    return getattr(transformers, f"AutoModelFor{task}").from_config(config, dtype=dtype)


def _text(rows: int, length: int) -> dict[str, Any]:
    """With padding, as real batches have."""
    mask = torch.ones(rows, length, dtype=torch.long, device="cpu")
    mask[0, -8:] = 0
    tokens = (mask * 5).cuda()
    return {"input_ids": tokens, "attention_mask": mask.cuda(), "labels": tokens}


def _causal(kind: str) -> Job:
    return _transformer("CausalLM", kind, torch.bfloat16), _text(2, 1024)


def _masked(kind: str) -> Job:
    return _transformer("MaskedLM", kind, torch.float32), _text(8, 256)


def _translating(kind: str) -> Job:
    inputs = _text(8, 256)
    inputs["decoder_input_ids"] = inputs["input_ids"]
    return _transformer("Seq2SeqLM", kind, torch.float32), inputs


def _classifying_images(kind: str) -> Job:
    model = _transformer("ImageClassification", kind, torch.float32)
    return model, {"pixel_values": zeros(32, 3, 224, 224)}


_SD_AUTOENCODER = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
}
# A class's settings, and the shapes of its inputs.
_DIFFUSERS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "UNet2DModel": ({}, {"sample": (8, 3, 64, 64), "timestep": (8,)}),
    "UNet2DConditionModel": (
        {"cross_attention_dim": 768},
        {"sample": (4, 4, 64, 64), "timestep": (4,), "encoder_hidden_states": (4, 77, 768)},
    ),
    "AutoencoderKL": (_SD_AUTOENCODER, {"sample": (2, 3, 512, 512)}),
    "VQModel": (_SD_AUTOENCODER, {"sample": (2, 3, 256, 256)}),
    "ControlNetModel": (
        {"cross_attention_dim": 768},
        {
            "sample": (2, 4, 64, 64),
            "timestep": (2,),
            "encoder_hidden_states": (2, 77, 768),
            "controlnet_cond": (2, 3, 512, 512),
        },
    ),
    "SD3Transformer2DModel": (
        {"num_attention_heads": 24, "caption_projection_dim": 1536, "num_layers": 24},
        {
            "hidden_states": (1, 16, 64, 64),
            "encoder_hidden_states": (1, 154, 4096),
            "pooled_projections": (1, 2048),
            "timestep": (1,),
        },
    ),
    "AutoencoderTiny": ({}, {"sample": (4, 3, 512, 512)}),
    "UNet3DConditionModel": (
        {},
        {"sample": (1, 4, 8, 32, 32), "timestep": (1,), "encoder_hidden_states": (1, 77, 1024)},
    ),
    "SanaTransformer2DModel": (
        {},
        {
            "hidden_states": (2, 32, 32, 32),
            "encoder_hidden_states": (2, 300, 2304),
            "timestep": (2,),
        },
    ),
    "CogVideoXTransformer3DModel": (
        {},
        {
            "hidden_states": (1, 2, 16, 60, 90),
            "encoder_hidden_states": (1, 226, 4096),
            "timestep": (1,),
        },
    ),
    "PixArtTransformer2DModel": (
        {"caption_channels": 4096, "sample_size": 64},
        {
            "hidden_states": (2, 4, 64, 64),
            "encoder_hidden_states": (2, 120, 4096),
            "timestep": (2,),
        },
    ),
}


def _diffuser(name: str) -> Job:
    settings, shapes = _DIFFUSERS[name]
    model = getattr(importlib.import_module("diffusers"), name)(**settings)
    return model, {key: zeros(shape) for key, shape in shapes.items()}


def jobs() -> Iterator[tuple[str, Callable[[], Job]]]:
    """Each makes its tensors on the default device."""
    families: list[tuple[str, Callable[[str], Job], list[str]]] = [
        ("timm", _timm, _TIMM),
        ("transformers", _causal, _CAUSAL),
        ("transformers", _masked, _MASKED),
        ("transformers", _translating, _TRANSLATING),
        ("transformers", _classifying_images, _CLASSIFYING_IMAGES),
        ("diffusers", _diffuser, list(_DIFFUSERS)),
    ]
    for library, make, names in families:
        for name in names:
            yield f"{library}.{name}", partial(make, name)

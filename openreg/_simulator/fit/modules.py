"""Numbers and names the script's modules, and finds the blocks that its models repeat."""

import dataclasses
import re
import weakref

import torch
from torch import nn
from torch.nn.modules import module as hooks

# What PEFT, DDP, FSDP, checkpointing and `torch.compile` put in front of a module's name.
_WRAPPERS = re.compile(
    r"(?<![^.])(base_model\.model|_orig_mod|_(fsdp|checkpoint)_wrapped_module)(\.|$)|^module(\.|$)"
    r"|^base_model$"
)


@dataclasses.dataclass
class Facts:
    number: int
    model: str = ""  # The class of the outermost module that holds it, once it is named.
    path: str = ""  # With `*` for each index, and no deeper than a part of a block.
    block: int = 0  # The number of the block that it is, or is in.
    is_trained: bool = False  # Whether a parameter of its own takes a gradient.


# By id, since a module may define equality.
live: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
_parents: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
_facts: dict[int, Facts] = {}
numbered = [Facts(0)]  # Number 0 stands for no module.


def facts_of(module: nn.Module) -> Facts:
    """A module that is seen for the first time is named, with all of its model."""
    facts = _facts_so_far(module)
    if not facts.model:
        root = _root_of(module)
        _name(root, _class_name(root), "", 0, set())
    if not facts.model:  # It was taken out.
        _name(module, _class_name(module), "", 0, set())
    return facts


def number_of(module: nn.Module) -> int:
    """It does not name the module, whose model may not be whole yet."""
    return _facts_so_far(module).number


def _facts_so_far(module: nn.Module) -> Facts:
    if live.get(id(module)) is not module:
        live[id(module)] = module
        _facts[id(module)] = Facts(len(numbered))
        numbered.append(_facts[id(module)])
    return _facts[id(module)]


def _root_of(module: nn.Module) -> nn.Module:
    seen = {id(module)}
    while (parent := _parents.get(id(module))) is not None and id(parent) not in seen:
        if not any(child is module for child in parent._modules.values()):
            break
        module = parent
        seen.add(id(module))
    return module


def _class_name(root: nn.Module) -> str:
    """Of the model itself, inside any wrappers."""
    inner = root
    for path, module in root.named_modules():
        if not _WRAPPERS.sub("", path):
            inner = module
    return type(inner).__name__.removeprefix("FSDP") or "FSDP"


def _checkpoints_its_parts(module: nn.Module) -> bool:
    """As the stages of a U-Net in diffusers do."""
    has_list = any(isinstance(child, nn.ModuleList) for child in module.children())
    return has_list and "gradient_checkpointing" in vars(module)


def _is_block(module: nn.Module, path: str) -> bool:
    is_numbered = path.rpartition(".")[2].isdecimal()
    is_called = not isinstance(module, nn.ModuleList | nn.ModuleDict)
    if not (is_numbered and is_called and module._modules):
        return False
    return not any(_checkpoints_its_parts(each) for each in module.modules())


def _shorten(path: str) -> str:
    names = ["*" if name.isdecimal() else name for name in _WRAPPERS.sub("", path).split(".")]
    if "*" in names:
        names = names[: names.index("*") + 2]
    return ".".join(filter(None, names))


def _name(module: nn.Module, model: str, path: str, block: int, seen: set[int]) -> None:
    seen.add(id(module))
    facts = _facts_so_far(module)
    if block == 0 and _is_block(module, path):
        block = facts.number
    facts.model, facts.path, facts.block = model, _shorten(path), block
    for name, child in module._modules.items():
        if child is not None and id(child) not in seen:
            _name(child, model, f"{path}.{name}" if path else name, block, seen)


def _note_parent(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    if child is not None and not torch.compiler.is_compiling():
        _parents[id(child)] = parent


def install() -> None:
    hooks.register_module_module_registration_hook(_note_parent)

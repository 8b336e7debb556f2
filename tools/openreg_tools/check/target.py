"""The backend under test, and how a process loads it and no other."""

import argparse
import importlib
import keyword
from dataclasses import dataclass

# Ranks meet through a file, and must not listen on a network.
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@dataclass(frozen=True)
class Target:
    device_type: str
    imports: tuple[str, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        """What must be set before `import torch`."""
        if self.device_type == "openreg":
            return {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}  # Another backend may be installed.
        return {"OPENREG_AUTOLOAD": "0"}

    @property
    def modules(self) -> list[str]:
        """What must be imported after torch."""
        ours = ["openreg"] if self.device_type == "openreg" else []
        return list(dict.fromkeys([*ours, *self.imports]))

    def load(self) -> int:
        """Gives the number of devices, or raises `LookupError`."""
        import torch

        for module in self.modules:
            importlib.import_module(module)
        accelerator = torch.accelerator.current_accelerator()
        if accelerator is None or accelerator.type != self.device_type:
            found = "none" if accelerator is None else repr(accelerator.type)
            raise LookupError(
                f"torch's accelerator is {found}, not {self.device_type!r}. If a module "
                "registers the device, name it with --import."
            )
        if (count := torch.accelerator.device_count()) == 0:
            raise LookupError(f"no {self.device_type!r} device is available")
        return count


def _device_type(text: str) -> str:
    if not text.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not a type of device, such as 'openreg'")
    return text


def _module(text: str) -> str:
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split(".")):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a module")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", required=True, type=_device_type, metavar="NAME", help="the type of device")
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        type=_module,
        metavar="MODULE",
        help="a module that registers the device, if `import torch` does not load it",
    )

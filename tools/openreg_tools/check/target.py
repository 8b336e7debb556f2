"""The backend under test, and how a process loads it and no other."""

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

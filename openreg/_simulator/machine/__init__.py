"""Writes programs for the machine of Note [The machine]. Triton's front end and PTX's use it."""


def register() -> None:
    """It changes nothing in torch. A front end imports it when it has a kernel to lower."""

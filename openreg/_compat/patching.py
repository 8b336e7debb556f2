"""Changing a name in someone else's module."""


def require(owner: object, name: str) -> None:
    """Raises if there is no such name. Setting one that torch has dropped would do nothing."""
    if not hasattr(owner, name):
        where = getattr(owner, "__name__", type(owner).__name__)
        raise AttributeError(
            f"openreg has to change {where}.{name}, but the installed release has no such name."
        )


def replace(owner: object, name: str, value: object) -> None:
    """For good."""
    require(owner, name)
    setattr(owner, name, value)

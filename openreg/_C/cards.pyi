def define(
    key: str,
    name: str,
    aliases: list[str],
    capability: int,
    memory: int,
    multiprocessors: int,
    threads_per_multiprocessor: int,
    /,
) -> None: ...
def chosen() -> str | None: ...
def clear_workspaces() -> None: ...

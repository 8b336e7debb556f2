"""A script that reproduces a check: its source, and what that uses of its module."""

import ast
import functools
from pathlib import Path

from openreg_tools.check.names import Check
from openreg_tools.check.target import LOOPBACK, Target

_ON_RANKS = """\
def main(rank, folder):
    torch.default_generator.manual_seed(0)
    with as_rank({device_type!r}, rank, folder) as device:
        {call}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (folder,), rank_count())
"""
_ALONE = """\
torch.default_generator.manual_seed(0)
device = torch.device({device_type!r}, 0)
{call}
torch.accelerator.synchronize()
"""


def _names_defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return {statement.name}
    return {
        node.id
        for target in getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        for node in (ast.walk(target) if target else ())
        if isinstance(node, ast.Name)
    }


@functools.cache
def _excerpt(area: str, function: str) -> tuple[list[str], list[str]]:
    """The imports and the definitions that `function` needs, itself included."""
    source = (Path(__file__).parent / "areas" / f"{area.replace('-', '_')}.py").read_text("utf-8")
    needed = {function}
    statements: list[ast.stmt] = []
    for statement in reversed(ast.parse(source).body):  # A module defines each name above its uses.
        if _names_defined_by(statement) & needed:
            statements.insert(0, statement)
            if isinstance(statement, ast.FunctionDef):
                statement.decorator_list = []
            needed |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    imports, definitions = [], []
    for statement in statements:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            if isinstance(statement, ast.ImportFrom):
                statement.names = [each for each in statement.names if each.name in needed]
            imports.append(ast.unparse(statement))
        else:
            lines = source.split("\n")[statement.lineno - 1 : statement.end_lineno]
            definitions.append("\n".join(lines))
    return imports, definitions


def script_for(check: Check, target: Target) -> str:
    imports, definitions = _excerpt(check.area, check.function)
    environment, footer = target.environment, _ALONE
    if check.runs_on_ranks:
        environment, footer = environment | LOOPBACK, _ON_RANKS
        imports = [
            *imports,
            "import tempfile",
            "from openreg_tools.check.testing import as_rank, rank_count",
        ]
    imports = [f"import {module}" for module in ("torch", *target.modules)] + imports
    call = f"{check.function}({', '.join(['device', *map(repr, check.arguments)])})"
    header = f"import os\n\nos.environ.update({environment!r})\n" + "\n".join(
        dict.fromkeys(imports)
    )
    footer = footer.format(device_type=target.device_type, call=call)
    return "\n\n\n".join([header, *definitions, footer])

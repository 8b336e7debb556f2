"""A script that reproduces a check: its source, and what that uses of its module."""

import ast
import functools
import symtable
from pathlib import Path

from openreg_tools.check.names import Check
from openreg_tools.check.target import LOOPBACK, Target

_IMPORT_FOR_RANKS = "from openreg_tools.check.testing import as_rank, rank_count"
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
    symbols = symtable.symtable(ast.unparse(statement), "<statement>", "exec").get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


@functools.cache
def _excerpt(area: str, function: str) -> tuple[list[str], list[str]]:
    """The imports and the definitions that `function` needs, itself included."""
    source = (Path(__file__).parent / "areas" / f"{area.replace('-', '_')}.py").read_text("utf-8")
    needed = {function}
    imports: list[str] = []
    definitions: list[str] = []
    for statement in reversed(ast.parse(source).body):  # A module defines each name above its uses.
        if not _names_defined_by(statement) & needed:
            continue
        if isinstance(statement, ast.ImportFrom):
            statement.names = [each for each in statement.names if each.name in needed]
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            imports.insert(0, ast.unparse(statement))
            continue
        if isinstance(statement, ast.FunctionDef):
            statement.decorator_list = []
        needed |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        lines = source.split("\n")[statement.lineno - 1 : statement.end_lineno]
        definitions.insert(0, "\n".join(lines))
    return imports, definitions


def script_for(check: Check, target: Target) -> str:
    imports, definitions = _excerpt(check.area, check.function)
    environment, footer = target.environment, _ALONE
    if check.runs_on_ranks:
        environment, footer = environment | LOOPBACK, _ON_RANKS
        imports = [*imports, "import tempfile", _IMPORT_FOR_RANKS]
    imports = [f"import {module}" for module in ("torch", *target.modules)] + imports
    call = f"{check.function}({', '.join(['device', *map(repr, check.arguments)])})"
    header = f"import os\n\nos.environ.update({environment!r})\n" + "\n".join(
        dict.fromkeys(imports)
    )
    footer = footer.format(device_type=target.device_type, call=call)
    return "\n\n\n".join([header, *definitions, footer])

"""Writes the C++ functions behind a table of rules, with named and typed arguments."""

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from torchgen.model import DispatchKey, NativeFunction, Type

from codegen import torch_schemas
from codegen.rule_table import Dtype, Message, Row

# A word that is not a member, is not qualified and is not inside a string.
_FREE_NAME = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\w.])(?<!::)(?<!->)([A-Za-z_]\w*)\b(?!::)')
_PLAIN_TYPES = {
    "bool": "bool",
    "int": "int64_t",
    "SymInt": "int64_t",
    "float": "double",
    "str": "std::string",
    "Scalar": "c10::Scalar",
    "ScalarType": "c10::ScalarType",
    "Layout": "c10::Layout",
    "MemoryFormat": "c10::MemoryFormat",
    "bool[]": "c10::List<bool>",
}
_ERRORS = {"RuntimeError": "Error"}


def full_name(f: NativeFunction) -> str:
    return f"aten::{f.func.name}"


def dtype_list(dtypes: Iterable[Dtype]) -> str:
    enumerators = (f"c10::ScalarType::{torch_schemas.SCALAR_TYPES[each]}" for each in dtypes)
    return f"{{{', '.join(enumerators)}}}"


def _declaration(name: str, schema_type: Type, value: str) -> str | None:
    spelling = re.sub(r"\[\d+\]", "[]", str(schema_type))
    bare = spelling.replace("?", "")
    if bare == "Tensor":
        return f"const Tensor& {name} = tensorOf({value});"
    if bare == "Tensor[]":
        return f"const Tensors {name} = tensorsOf({value});"
    if bare in ("int[]", "SymInt[]"):
        return f"const c10::DimVector {name} = integersOf({value});"
    if bare in _PLAIN_TYPES:
        method = "toOptional" if spelling.endswith("?") else "to"
        return f"const auto {name} = {value}.{method}<{_PLAIN_TYPES[bare]}>();"
    return None


def _declarations(f: NativeFunction, has_results: bool) -> dict[str, str | None]:
    """For each name that an expression may use. `result` is the first of `result0`, `result1`..."""
    count = len(f.func.arguments.flat_non_out)
    found: dict[str, str | None] = {
        "inputs": f"const auto inputs = call.arguments.slice(0, {count});"
    }
    if has_results:
        for position, result in enumerate(f.func.returns):
            for name in ["result", "result0"] if position == 0 else [f"result{position}"]:
                found[name] = _declaration(name, result.type, f"call.results[{position}]")
    for position, argument in enumerate(f.func.schema_order_arguments()):
        value = f"call.arguments[{position}]"
        found[argument.name] = _declaration(argument.name, argument.type, value)
    return found


def _free_names(code: str) -> set[str]:
    return {match[1] for match in _FREE_NAME.finditer(code) if match[1]}


def _has_kernel(f: NativeFunction) -> bool:
    on_cuda = torch_schemas.load().backend_indices[DispatchKey.CUDA]
    return not f.has_composite_implicit_autograd_kernel or on_cuda.has_kernel(f)


def applicable(
    row: Row, code: str = "", *, needs_kernel: bool = False, has_results: bool = False
) -> Iterator[NativeFunction]:
    """The row's overloads that have every argument which `code` and `when` name.

    With `needs_kernel`, it leaves out composites, which never reach a device's kernel.
    """
    used = _free_names(f"{code} {row.when or ''}")
    for op, overloads in row.overloads().items():
        names = [set(_declarations(f, has_results)) for f in overloads]
        needed = used & set().union(*names)
        found = [f for f, own in zip(overloads, names, strict=True) if needed <= own]
        if not found:
            raise row.error(f"no overload of '{op}' has all of {', '.join(sorted(needed))}")
        if needs_kernel:
            found = [f for f in found if _has_kernel(f)]
        if not found and f"{op}?" not in row.ops:
            raise row.error(f"'{op}' is made of other operators. Name the one that has the kernel")
        yield from found


class Functions:
    """One function of a `RuleCall` for each overload, to which each row adds a statement."""

    def __init__(
        self, name: str, returns: str = "void", ending: str = "", has_results: bool = False
    ) -> None:
        self._name, self._returns, self._ending = name, returns, ending
        self._has_results = has_results
        self._blocks: dict[str, list[str]] = defaultdict(list)

    def add(self, row: Row, f: NativeFunction, statement: str) -> None:
        """The statement runs only `when` the row says."""
        if row.when:
            statement = f"if ({row.when}) {{ {statement} }}"
        declarations = _declarations(f, self._has_results)
        lines = []
        for name in sorted(_free_names(statement) & set(declarations)):
            if (declaration := declarations[name]) is None:
                raise row.error(f"a rule cannot read '{name}' of {f.func.name}, given its type")
            lines.append(declaration)
        # One line, so that the compiler's errors name the row.
        code = " ".join([*lines, statement]).replace("\n", " ")
        self._blocks[full_name(f)].append(
            f"#line {row.line} {json.dumps(row.file.name)}\n  {{ {code} }}\n"
        )

    def write(self) -> tuple[str, dict[str, str]]:
        """Returns the definitions, and each overload's function. Equal ones are written once."""
        names: dict[str, str] = {}
        by_overload = {}
        for op, blocks in self._blocks.items():
            by_overload[op] = names.setdefault("".join(blocks), f"{self._name}{len(names)}")
        definitions = (
            f"{self._returns} {name}([[maybe_unused]] const RuleCall& call) {{\n"
            f"{body}  {self._ending}\n}}\n"
            for body, name in names.items()
        )
        return "".join(definitions), by_overload


def table(kind: str, name: str, entries: list[str]) -> str:
    rows = "".join(f"  {{{entry}}},\n" for entry in entries)
    return f"const std::array<{kind}, {len(entries)}> {name}{{{{\n{rows}}}}};\n"


def struct_table(kind: str, name: str, columns: dict[str, dict[str, str]]) -> str:
    """`columns` has, for each field after `op` and in their order, its value by overload."""
    entries = []
    for op in sorted(set().union(*columns.values())):
        fields = [f".{field} = {values[op]}" for field, values in columns.items() if op in values]
        entries.append(", ".join([f'.op = "{op}"', *fields]))
    return table(kind, name, entries)


def message_pieces(message: Message) -> str:
    """The arguments for `c10::str`."""
    pieces = re.split(r"\{([^{}]*)\}", message)
    # The pieces alternate between text and expressions.
    code = [piece if number % 2 else json.dumps(piece) for number, piece in enumerate(pieces)]
    return ", ".join(each for each in code if each != '""')


@dataclasses.dataclass(frozen=True, kw_only=True)
class RefusingRow(Row):
    """The fields of a refusal, which every table has. `rules.yaml` explains them."""

    refuses: list[Dtype] | None = None
    raises: (
        Literal[
            "RuntimeError",
            "NotImplementedError",
            "TypeError",
            "ValueError",
            "IndexError",
            "AcceleratorError",
        ]
        | None
    ) = None
    message: Message | None = None

    def add_refusal(self, checks: Functions) -> None:
        if self.refuses is None and self.raises is None and self.message is None:
            return
        if self.refuses is None and (self.raises is None or self.message is None):
            raise self.error("a refusal needs `refuses`, or else both `raises` and `message`")
        pieces = message_pieces(self.message) if self.message else ""
        for f in applicable(self, pieces, needs_kernel=True):
            if statement := self._statement(f, pieces):
                checks.add(self, f, statement)

    def _statement(self, f: NativeFunction, pieces: str) -> str | None:
        if self.refuses is None:
            return self._throw(f"c10::str({pieces})")
        tensors = [a.name for a in f.func.schema_order_arguments() if a.type.is_tensor_like()]
        if not tensors:
            return None
        first = f"firstOf({tensors[0]})"
        text = f"c10::str({pieces})" if pieces else f'notImplementedFor("{f.root_name}", {first})'
        condition = f"hasDtype({first}, {dtype_list(self.refuses)})"
        for argument in f.func.arguments.flat_non_out:
            if argument.name == "dtype" and argument.type.is_nullable():
                condition += f" && (!dtype || *dtype == {first}.scalar_type())"
            elif argument.name == "other":
                condition += f" && keepsDtype({first}, other)"
        return f"if ({condition}) {{ {self._throw(text)} }}"

    def _throw(self, text: str) -> str:
        raises = self.raises or "NotImplementedError"
        if raises == "AcceleratorError":
            return f"refuseLaunch({text});"
        return f"C10_THROW_ERROR({_ERRORS.get(raises, raises)}, {text});"

"""Makes one list of statements of a kernel and the functions that it calls.

A call passes its arguments through memory, as the PTX says. They lie in one local array.
"""

import itertools
from collections.abc import Callable, Iterator

from openreg._simulator.ptx.source import Source, readable_name
from openreg._simulator.ptx.syntax import (
    Address,
    Body,
    Declaration,
    Operand,
    Statement,
    Symbol,
    Variable,
)

ARGUMENTS = "the arguments of a call"
# The machine has these. Their calls become statements of the same name.
BUILT_IN = ("vprintf", "__assertfail")
_SLOT_ALIGNMENT = 16


def leaves(operand: Operand | None) -> Iterator[Operand]:
    if isinstance(operand, list):
        for each in operand:
            yield from leaves(each)
    elif isinstance(operand, Address):
        yield operand.base
    elif operand is not None:
        yield operand


def _renamed(operand: Operand, rename: Callable[[Operand], Operand]) -> Operand:
    if isinstance(operand, list):
        return [_renamed(each, rename) for each in operand]
    if not isinstance(operand, Address):
        return rename(operand)
    base = rename(operand.base)
    if isinstance(base, Address):
        return Address(base.base, base.offset + operand.offset)
    assert isinstance(base, Variable | Symbol | int)
    return Address(base, operand.offset)


class _Inliner:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._numbers = itertools.count()
        self._slots: dict[tuple[int, str, int], Address] = {}
        self.size_of_arguments = 0
        self.items: list[Statement | Symbol] = []
        self.declarations: dict[str, Declaration] = {}

    def _slot(self, argument: Declaration, depth: int) -> Address:
        """Calls at one depth follow each other, so they share their slots."""
        key = depth, argument.name.partition("#")[0], argument.size
        if key not in self._slots:
            self._slots[key] = Address(Symbol(ARGUMENTS), self.size_of_arguments)
            self.size_of_arguments += argument.size + -argument.size % _SLOT_ALIGNMENT
        return self._slots[key]

    def add(self, function: str, given: dict[str, Operand], callers: tuple[str, ...]) -> None:
        """`given` has the place of each of its parameters and results."""
        body, suffix = self._source.body(function), f"@{next(self._numbers)}"
        places = given | {
            each.name: Symbol(each.name + suffix) for each in body.items if isinstance(each, Symbol)
        }
        for each in body.declarations:
            if each.space == "param":
                places[each.name] = self._slot(each, len(callers))
            else:
                self.declarations[each.name] = each

        def rename(operand: Operand) -> Operand:
            if isinstance(operand, Variable):
                return operand._replace(name=operand.name + suffix)
            return places.get(operand.name, operand) if isinstance(operand, Symbol) else operand

        end = Symbol("the end" + suffix)
        for item in body.items:
            if isinstance(item, Symbol):
                self.items.append(Symbol(item.name + suffix))
                continue
            guard = item.guard._replace(name=item.guard.name + suffix) if item.guard else None
            statement = item._replace(
                operands=[_renamed(each, rename) for each in item.operands], guard=guard
            )
            if item.opcode == "call":
                self._call(statement, (*callers, function))
            elif item.opcode == "ret":
                self.items.append(statement._replace(opcode="bra", operands=[end]))
            elif item.opcode == "brx":
                self._switch(statement)
            else:
                self.items.append(statement)
        self.items.append(end)

    def _switch(self, statement: Statement) -> None:
        """A branch by index becomes a test for each target. Their list comes before it."""
        index, name = statement.operands
        targets = self.items[self.items.index(name) + 1]  # type: ignore[arg-type]
        assert isinstance(targets, Statement)
        for number, target in enumerate(targets.operands):
            matches = Variable(f"a case@{next(self._numbers)}", 1)
            self.items += [
                Statement("setp", ("eq", "u32"), [matches, index, number], None, statement.line),
                Statement("bra", (), [target], matches, statement.line),
            ]

    def _call(self, call: Statement, callers: tuple[str, ...]) -> None:
        operands = call.operands if isinstance(call.operands[0], list) else [[], *call.operands]
        results, callee, arguments, *_ = *operands, []
        assert isinstance(results, list)
        assert isinstance(arguments, list)
        if not isinstance(callee, Symbol) or callee.name in callers:
            raise NotImplementedError(
                f"{call.line}: openreg cannot run a recursive call, or one through a pointer."
            )
        if callee.name in BUILT_IN:
            self.items.append(call._replace(opcode=callee.name, operands=[results, arguments]))
            return
        if not self._source.defines(callee.name):
            name = readable_name(callee.name)
            raise NotImplementedError(f"{call.line}: openreg cannot run {name} in a kernel.")
        after = Symbol(f"after a call@{next(self._numbers)}")
        if call.guard:
            unless = call.guard._replace(is_negated=not call.guard.is_negated)
            self.items.append(Statement("bra", (), [after], unless, call.line))
        signature = self._source.signature(callee.name)
        names = (each.name for each in (*signature.results, *signature.parameters))
        self.add(callee.name, dict(zip(names, (*results, *arguments), strict=True)), callers)
        self.items.append(after)


def inline_calls(source: Source, kernel: str) -> Body:
    """Its declarations include the module's variables that it uses."""
    inliner = _Inliner(source)
    inliner.add(kernel, {}, ())
    declarations = inliner.declarations
    if size := inliner.size_of_arguments:
        declarations[ARGUMENTS] = Declaration("local", ARGUMENTS, size, _SLOT_ALIGNMENT, 8, [])
    for item in inliner.items:
        for leaf in leaves(item.operands) if isinstance(item, Statement) else ():
            if isinstance(leaf, Symbol) and leaf.name in source.variables:
                declarations.setdefault(leaf.name, source.variables[leaf.name])
    return Body(inliner.items, list(declarations.values()))

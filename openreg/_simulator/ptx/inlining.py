"""Makes one list of statements of a kernel and the functions that it calls.

A call passes its arguments through memory, as the PTX says. They lie in one local array.
"""

import itertools
from collections.abc import Callable

from openreg._simulator.ptx.calls import CallGraph, Item, callee_of
from openreg._simulator.ptx.recursion import Stack, Subroutine
from openreg._simulator.ptx.source import Source
from openreg._simulator.ptx.syntax import (
    Address,
    Body,
    Declaration,
    Operand,
    Statement,
    Symbol,
    Variable,
    leaves,
    listed,
)

_ARGUMENTS = "the arguments of a call"
_SLOT_ALIGNMENT = 16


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


def _first_line(items: list[Item]) -> str:
    return next(each.line for each in items if isinstance(each, Statement))


class _Inliner:
    def __init__(self, source: Source, kernel: str) -> None:
        self._source, self._kernel = source, kernel
        self._graph = CallGraph(source, kernel)
        self._subroutines = {
            name: Subroutine(source, self._graph, name) for name in sorted(self._graph.cycles)
        }
        self._inside: Subroutine | None = None  # The one whose statements are being added.
        self._numbers = itertools.count()
        self._slots: dict[tuple[Subroutine | None, int, str, int], Address] = {}
        self._size_of_arguments = 0
        self._items: list[Item] = []
        self._declarations: dict[str, Declaration] = {}

    def run(self) -> Body:
        self._add(self._kernel, {}, depth=0)
        if self._subroutines:
            self._add_subroutines()
        if size := self._size_of_arguments:
            arguments = Declaration("local", _ARGUMENTS, size, _SLOT_ALIGNMENT, 8, [])
            self._declarations[_ARGUMENTS] = arguments
        for item in self._items:
            for leaf in leaves(item.operands) if isinstance(item, Statement) else ():
                if isinstance(leaf, Symbol) and leaf.name in self._source.variables:
                    self._declarations.setdefault(leaf.name, self._source.variables[leaf.name])
        return Body(self._items, list(self._declarations.values()))

    def _add_subroutines(self) -> None:
        stack, line = Stack(list(self._subroutines.values())), _first_line(self._items)
        self._declarations[stack.declaration.name] = stack.declaration
        kernel = [stack.start(line), *self._items, Statement("exit", (), [], None, line)]
        bodies: dict[Subroutine, list[Item]] = {}
        for subroutine in self._subroutines.values():
            self._inside, self._items = subroutine, []
            self._add(subroutine.name, subroutine.places, depth=0)
            bodies[subroutine] = self._items
        self._items = kernel
        for subroutine, body in bodies.items():
            line = _first_line(body)
            self._items += [subroutine.entry, *stack.check(subroutine, line)]
            self._items += [*body, *subroutine.leave(line)]

    def _slot(self, argument: Declaration, depth: int) -> Address:
        """Calls at one depth follow each other, so they share their slots."""
        key = self._inside, depth, argument.name.partition("#")[0], argument.size
        if key not in self._slots:
            self._slots[key] = Address(Symbol(_ARGUMENTS), self._size_of_arguments)
            self._size_of_arguments += argument.size + -argument.size % _SLOT_ALIGNMENT
        return self._slots[key]

    def _add(self, function: str, given: dict[str, Operand], depth: int) -> None:
        """`given` has the place of each of its parameters and results, and perhaps of more."""
        body, suffix = self._graph.bodies[function], f"@{next(self._numbers)}"
        places = given | {
            each.name: Symbol(each.name + suffix) for each in body.items if isinstance(each, Symbol)
        }
        for each in body.declarations:
            if each.name in given:
                continue
            if each.space == "param":
                places[each.name] = self._slot(each, depth)
            else:
                self._declarations[each.name] = each

        def own(variable: Variable) -> Variable:
            return variable._replace(name=variable.name + suffix)

        def rename(operand: Operand) -> Operand:
            if isinstance(operand, Variable):
                return own(operand)
            return places.get(operand.name, operand) if isinstance(operand, Symbol) else operand

        for item in body.items:
            if isinstance(item, Symbol):
                self._items.append(Symbol(item.name + suffix))
                continue
            statement = item._replace(
                operands=[_renamed(each, rename) for each in item.operands],
                guard=own(item.guard) if item.guard else None,
            )
            if item.opcode == "call":
                saved = self._inside.saved_around(item) if self._inside else {}
                self._call(statement, {own(each): slot for each, slot in saved.items()}, depth)
            else:
                self._items.append(statement)

    def _call(self, call: Statement, saved: dict[Variable, Address], depth: int) -> None:
        callee = callee_of(call)
        given = [*listed(call.operands[0]), *listed(call.operands[2])]
        if subroutine := self._subroutines.get(callee):
            callers_size = self._inside.size if self._inside else 0
            self._items += subroutine.call(given, saved, callers_size, call.line)
        else:
            names = (each.name for each in self._source.signature(callee).places)
            self._add(callee, dict(zip(names, given, strict=True)), depth + 1)


def inline_calls(source: Source, kernel: str) -> Body:
    """Its declarations include the module's variables that it uses."""
    return _Inliner(source, kernel).run()

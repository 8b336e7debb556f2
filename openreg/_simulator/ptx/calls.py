"""The functions that a kernel can reach, rewritten so that every call and branch names its target.

A call then has no guard, has the operands `[results, function, arguments]`, and ends its basic
block. A `ret` is a branch to the body's last label.
"""

import itertools
from collections.abc import Iterator

import networkx

from openreg._simulator.ptx.source import Source, readable_name
from openreg._simulator.ptx.syntax import Body, Operand, Statement, Symbol, Variable, listed

# The machine has these. Their calls become statements of the same name.
_BUILT_IN = ("vprintf", "__assertfail")
_END = Symbol("the end")

Item = Statement | Symbol


def callee_of(call: Statement) -> str:
    callee = call.operands[1]
    assert isinstance(callee, Symbol)
    return callee.name


def branch(target: Operand, line: str, guard: Variable | None = None) -> Statement:
    return Statement("bra", (), [target], guard, line)


def branch_if_equal(value: Operand, number: int, target: Operand, line: str) -> list[Item]:
    assert isinstance(value, Variable)
    matches = Variable("a match", 1)
    return [
        Statement("setp", ("eq", f"u{value.bits}"), [matches, value, number], None, line),
        branch(target, line, matches),
    ]


class _Rewriter:
    def __init__(self, source: Source, body: Body) -> None:
        self._source, self._body = source, body
        self._labels = (Symbol(f"label {number}") for number in itertools.count())

    def run(self) -> Body:
        items: list[Item] = []
        for item in self._body.items:
            if isinstance(item, Symbol):
                items.append(item)
            elif item.opcode == "call":
                items += self._call(item)
            elif item.opcode == "ret":
                items.append(branch(_END, item.line, item.guard))
            elif item.opcode == "brx":
                items += self._switch(item)
            else:
                items.append(item._replace(operands=list(map(self._as_number, item.operands))))
        return Body([*items, _END], self._body.declarations)

    def _as_number(self, operand: Operand) -> Operand:
        if isinstance(operand, Symbol) and self._source.defines(operand.name):
            return self._source.address_of(operand.name)
        return operand

    def _switch(self, statement: Statement) -> Iterator[Item]:
        """A branch by index becomes a test for each target. Their list follows its label."""
        index, name = statement.operands
        assert isinstance(name, Symbol)
        targets = self._body.items[self._body.items.index(name) + 1]
        assert isinstance(targets, Statement)
        for number, target in enumerate(targets.operands):
            yield from branch_if_equal(index, number, target, statement.line)

    def _call(self, call: Statement) -> Iterator[Item]:
        operands = call.operands if isinstance(call.operands[0], list) else [[], *call.operands]
        results, callee, arguments, *_ = *operands, []
        arguments = arguments if isinstance(arguments, list) else []  # Or else its prototype.
        if isinstance(callee, Symbol) and callee.name in _BUILT_IN:
            yield call._replace(opcode=callee.name, operands=[results, arguments])
            return
        after = next(self._labels)
        if call.guard:
            unless = call.guard._replace(is_negated=not call.guard.is_negated)
            yield branch(after, call.line, unless)
        plain = Statement("call", (), [results, callee, arguments], None, call.line)
        if not isinstance(callee, Symbol):
            yield from self._call_through_pointer(plain, after)
        elif self._source.defines(callee.name):
            yield plain
        else:
            name = readable_name(callee.name)
            raise NotImplementedError(f"{call.line}: openreg cannot run {name} in a kernel.")
        yield after

    def _call_through_pointer(self, call: Statement, after: Symbol) -> Iterator[Item]:
        results, pointer, arguments = call.operands
        size_of: dict[object, int] = {
            Symbol(each.name): each.size for each in self._body.declarations
        }
        sizes = [size_of[each] for each in (*listed(results), *listed(arguments))]
        candidates = {
            name: next(self._labels)
            for name in self._source.functions_with_addresses
            if [each.size for each in self._source.signature(name).places] == sizes
            and len(self._source.signature(name).results) == len(listed(results))
        }
        for name, label in candidates.items():
            yield from branch_if_equal(pointer, self._source.address_of(name), label, call.line)
        yield Statement("trap", ("pointer",), [], None, call.line)
        for name, label in candidates.items():
            yield label
            yield call._replace(operands=[results, Symbol(name), arguments])
            yield next(self._labels)
            yield branch(after, call.line)


class CallGraph:
    def __init__(self, source: Source, kernel: str) -> None:
        self.bodies: dict[str, Body] = {}
        graph = networkx.DiGraph()
        pending = [kernel]
        while pending:
            if (function := pending.pop()) in self.bodies:
                continue
            body = self.bodies[function] = _Rewriter(source, source.body(function)).run()
            for item in body.items:
                if isinstance(item, Statement) and item.opcode == "call":
                    graph.add_edge(function, callee_of(item))
                    pending.append(callee_of(item))
        # For each function that may be called while it is running, all that share its cycles.
        self.cycles: dict[str, set[str]] = {
            function: component
            for component in networkx.strongly_connected_components(graph)
            for function in component
            if len(component) > 1 or graph.has_edge(function, function)
        }

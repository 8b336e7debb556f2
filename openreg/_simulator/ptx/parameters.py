"""Finds the loads of a kernel's parameters that go through a register.

nvcc reads a struct in that way as soon as one of its members is indexed by a variable. A load that
names its parameter is faster, and the bounds of a pointer that it gives are known.
"""

from collections import Counter

from openreg._simulator.ptx.flow import variables_written
from openreg._simulator.ptx.syntax import Address, Body, Declaration, Statement, Symbol, Variable


def _known_addresses(statements: list[Statement], names: set[str]) -> dict[Variable, Address]:
    """Of the registers that are set only once, to a fixed place in one of those parameters."""
    writes = Counter(result for each in statements for result in variables_written(each))
    known: dict[Variable, Address] = {}
    for statement in statements:
        match statement.opcode, statement.operands:
            case "mov", [Variable() as result, Symbol(name)] if name in names:
                address = Address(Symbol(name), 0)
            case "mov", [Variable() as result, Variable() as source] if source in known:
                address = known[source]
            case "add", [Variable() as result, Variable() as source, int(step)] if source in known:
                address = Address(known[source].base, known[source].offset + step)
            case _:
                continue
        if writes[result] == 1:
            known[result] = address
    return known


def with_direct_loads(body: Body, parameters: list[Declaration]) -> Body:
    statements = [each for each in body.items if isinstance(each, Statement)]
    known = _known_addresses(statements, {each.name for each in parameters})

    def direct(item: Statement | Symbol) -> Statement | Symbol:
        match item:
            case Statement("ld", _, [result, Address(Variable() as base, offset)]) if base in known:
                address = Address(known[base].base, known[base].offset + offset)
                return item._replace(operands=[result, address])
        return item

    return Body(list(map(direct, body.items)), body.declarations)

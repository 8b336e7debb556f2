"""Which of a kernel's pointer arguments each address comes from, so that its bounds are known.

CUDA C++ compares pointers and subtracts them, so they cannot carry a tag all along as Triton's do.
An access gets the tag where its address has one origin for certain.
"""

from collections import defaultdict
from collections.abc import Callable

from openreg._simulator.ptx.flow import variables_written
from openreg._simulator.ptx.syntax import Address, Operand, Statement, Symbol, Variable, leaves

# The machine's parameter whose value an address holds, or whose address a symbol is.
FindParameter = Callable[[Address | Symbol], int | None]

_CHOICES = ("mov", "cvta", "selp")
_SUMS = ("add", "sub", "mad", "or", "and")


def _inputs(statement: Statement) -> list[Operand]:
    """The operands that may pass a pointer on to the result."""
    operands = statement.operands
    if statement.opcode == "and" and not (isinstance(operands[2], int) and operands[2] < 0):
        return []  # It takes the low bits, and does not just align.
    if statement.opcode == "mad":
        return operands[3:]
    if statement.opcode in _CHOICES + _SUMS and not any(
        isinstance(each, list) for each in operands
    ):
        return list(leaves(operands[1:3]))
    return []


class Origins:
    def __init__(self, statements: list[Statement], find_parameter: FindParameter) -> None:
        self._find_parameter = find_parameter
        self._possible: defaultdict[str, set[int]] = defaultdict(set)
        self._doubtful: set[str] = set()  # These may also come from elsewhere.
        computed = []
        for statement in statements:
            for position, result in enumerate(variables_written(statement)):
                if result.bits == 64 and not self._loads_parameter(statement, position, result):
                    computed.append((result.name, statement, _inputs(statement)))
        has_changed = True
        while has_changed:
            has_changed = False
            for name, _, inputs in computed:
                found = set[int]().union(*map(self._possible_for, inputs))
                has_changed |= not found <= self._possible[name]
                self._possible[name] |= found
        while doubtful := {
            name
            for name, statement, inputs in computed
            if name not in self._doubtful and self._is_doubtful(statement, inputs)
        }:
            self._doubtful |= doubtful

    def _loads_parameter(self, statement: Statement, position: int, result: Variable) -> bool:
        address = statement.operands[-1]
        if (
            statement.opcode != "ld"
            or not statement.has("param")
            or not isinstance(address, Address)
        ):
            return False
        parameter = self._find_parameter(address._replace(offset=address.offset + 8 * position))
        if parameter is not None:
            self._possible[result.name].add(parameter)
        return parameter is not None

    def _possible_for(self, operand: Operand) -> set[int]:
        if isinstance(operand, Symbol) and (parameter := self._find_parameter(operand)) is not None:
            return {parameter}
        return self._possible[operand.name] if isinstance(operand, Variable) else set()

    def _is_doubtful(self, statement: Statement, inputs: list[Operand]) -> bool:
        pointers = [each for each in inputs if self._possible_for(each)]
        if statement.opcode in _CHOICES:
            is_plain = pointers == [each for each in inputs if each != 0] and bool(inputs)
        else:
            is_plain = len(pointers) == 1 and (statement.opcode != "sub" or pointers == inputs[:1])
        return not is_plain or any(
            isinstance(each, Variable) and each.name in self._doubtful for each in pointers
        )

    def of(self, address: Address) -> int | None:
        possible = self._possible_for(address.base)
        is_doubtful = isinstance(address.base, Variable) and address.base.name in self._doubtful
        return next(iter(possible)) if len(possible) == 1 and not is_doubtful else None

"""The frame of a block of threads: its special registers, its parameters and its arrays."""

import math
import re
from typing import NamedTuple

from openreg._C.machine import Op, Space
from openreg._simulator.machine import accesses
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert
from openreg._simulator.machine.occupancy import WARP_SIZE
from openreg._simulator.machine.program import Array
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx.frame import Frame, Rule
from openreg._simulator.ptx.origins import Origins
from openreg._simulator.ptx.source import readable_name
from openreg._simulator.ptx.syntax import Address, Body, Declaration, Statement, Symbol

WORD = 8
# See Note [On-chip memory].
_FIRST_ADDRESS = 2**30
_GAP = 2**21
_ALIGNMENT = 16
_RED_ZONE = 64  # After each thread's stack.


class Shape(NamedTuple):
    """What a lowering depends on, of a launch."""

    block: tuple[int, int, int]
    dynamic_shared_bytes: int
    pointers: tuple[bool, ...]  # Which words of the parameters point into an allocation.


def words_in(size: int) -> int:
    return -(-size // WORD)


def global_variables(body: Body) -> list[Declaration]:
    """A pointer to each follows the kernel's own parameters."""
    return [each for each in body.declarations if each.space in ("global", "const")]


class Threads(Frame):
    def __init__(
        self, rules: dict[str, Rule], body: Body, parameters: list[Declaration], shape: Shape
    ) -> None:
        super().__init__(Code(), rules)
        code, self.shape = self.code, shape
        self.count = math.prod(shape.block)
        self.lanes = self.count + -self.count % WARP_SIZE
        self.thread = code.range(0, self.lanes)
        self.lane = code.apply(Op.And, self.thread, WARP_SIZE - 1)
        self.bypassers: list[Value] = []  # Masks of the threads that have missed this block.
        self.arrays: dict[str, Array] = {}
        self.has_unknown_origins = False
        self.names: list[str] = []  # Of the machine's parameters.
        self.declarations = {each.name: each for each in (*parameters, *body.declarations)}
        self.statements = [each for each in body.items if isinstance(each, Statement)]
        self._first_word: dict[str, int] = {}
        for position, each in enumerate(parameters):
            self._first_word[each.name] = len(self.names)
            for word in range(words_in(each.size)):
                code.parameter("*i8" if shape.pointers[len(self.names)] else "i64")
                self.names.append(
                    f"argument {position}" + (f", byte {WORD * word}" if each.size > WORD else "")
                )
        for each in global_variables(body):
            self._first_word[each.name] = len(self.names)
            code.parameter("*i8")
            self.names.append(readable_name(each.name))
        self._origins = Origins(self.statements, self._find_pointer)

    def _find_pointer(self, place: Address | Symbol) -> int | None:
        if isinstance(place, Symbol):
            is_global = place.name in self._first_word and not self.is_parameter(place)
            return self._first_word[place.name] if is_global else None
        if not isinstance(place.base, Symbol) or not self.is_parameter(place.base):
            return None
        word = self._first_word[place.base.name] + place.offset // WORD
        return word if place.offset % WORD == 0 and self.shape.pointers[word] else None

    def is_parameter(self, base: object) -> bool:
        """Of the kernel."""
        return (
            isinstance(base, Symbol)
            and base.name in self._first_word
            and self.declarations[base.name].space == "param"
        )

    def _word(self, index: int) -> Value:
        parameter = self.code.parameters[index]
        return accesses.untagged(self.code, parameter) if parameter.dtype != "i64" else parameter

    def parameter_bits(self, name: str, offset: int) -> Value:
        """From that byte to the end of its word."""
        word = self._word(self._first_word[name] + offset // WORD)
        return self.code.apply(Op.ShiftRight, word, 8 * (offset % WORD)) if offset % WORD else word

    def _array(self, declaration: Declaration) -> Array:
        is_dynamic = declaration.space == "shared" and declaration.size == 0
        key = "" if is_dynamic else declaration.name  # All those are the same memory.
        if key not in self.arrays:
            size = self.shape.dynamic_shared_bytes if is_dynamic else declaration.size
            stride, copies, name = size + -size % _ALIGNMENT, 1, readable_name(declaration.name)
            if declaration.space == "local":
                stride, copies, name = stride + _RED_ZONE, self.lanes, "the thread's local arrays"
            address, offset = _FIRST_ADDRESS + _GAP, 0
            for each in self.arrays.values():
                offset += each.copies * each.stride
                address += (each.copies * each.stride // _GAP + 2) * _GAP
            space = {"shared": Space.Shared, "local": Space.Local}.get(
                declaration.space, Space.Parameter
            )
            first = self._first_word.get(declaration.name, 0)
            self.arrays[key] = Array(name, space, address, offset, size, copies, stride, first)
        return self.arrays[key]

    def _special(self, name: str) -> Value | None:
        code, block = self.code, self.shape.block
        if match := re.fullmatch(r"%(n?)tid\.([xyz])", name):
            axis = "xyz".index(match[2])
            if match[1] or block[axis] == 1:
                return code.constant(block[axis] if match[1] else 0, "i32")
            before = math.prod(block[:axis])
            index = code.apply(Op.Div, self.thread, before) if before > 1 else self.thread
            is_last = math.prod(block[axis + 1 :]) == 1
            return index if is_last else code.apply(Op.Rem, index, block[axis])
        if name.startswith("%lanemask_"):
            own = code.apply(Op.ShiftLeft, 1, self.lane)
            below = code.apply(Op.Sub, own, 1)
            up_to = code.apply(Op.Or, below, own)
            masks = {
                "eq": own,
                "lt": below,
                "le": up_to,
                "ge": code.invert(below),
                "gt": code.invert(up_to),
            }
            return masks[name[-2:]]
        if name == "%warpid":
            return code.apply(Op.Div, self.thread, WARP_SIZE)
        numbers = {"WARP_SZ": WARP_SIZE, "%dynamic_smem_size": self.shape.dynamic_shared_bytes}
        if name in numbers:
            return code.constant(numbers[name], "i32")
        return self.lane if name == "%laneid" else None

    def value_of(self, symbol: Symbol) -> Value:
        code = self.code
        if (declaration := self.declarations.get(symbol.name)) is None:
            return self._special(symbol.name) or super().value_of(symbol)
        if declaration.space in ("global", "const"):
            return self._word(self._first_word[symbol.name])
        array = self._array(declaration)
        if array.copies == 1:
            return code.constant(array.address, "i64")
        offsets = code.apply(Op.Mul, self.thread, array.stride)
        return code.apply(Op.Add, convert(code, offsets, "i64"), array.address)

    def pointer_to(self, address: Address, space: str) -> Value:
        if space == "shared":  # Its 32 bits may wrap as the offset is added.
            return convert(self.code, self.get(address, "u32"), "i64")
        pointer = self.get(address, "u64")
        if space in ("local", "param"):
            return pointer
        if (origin := self._origins.of(address)) is not None:
            return accesses.tagged_like(self.code, pointer, self.code.parameters[origin])
        self.has_unknown_origins = True
        return pointer

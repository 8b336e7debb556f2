"""The table of operations, the verifier, the disassembler, and the shortcuts for indices."""

import random

import pytest
import torch

from openreg._C import machine
from openreg._C.machine import Op, Type
from openreg._simulator.machine import accesses
from openreg._simulator.machine.assembly import assemble
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert
from openreg._simulator.machine.program import Axis, Layout, Operand, Target


def launch(code, *arguments):
    executable = machine.load(assemble(code, "kernel"))
    machine.launch(executable, (1, 1, 1), 0, torch.openreg.current_stream(), arguments)


def test_every_row_of_the_table_has_its_function():
    rows = [(op, type) for op in Op for type in Type if machine.takes(op, type)]
    lanewise = [row for row in rows if machine.is_lanewise(row[0])]
    assert len(lanewise) > 150
    for op, type in lanewise:
        assert isinstance(machine.evaluate(op, type, [1, 1, 1]), int)
    with pytest.raises(ValueError, match="Sqrt"):
        machine.evaluate(Op.Sqrt, Type.I32, [4])


@pytest.fixture
def reversal():
    code = Code()
    pointers = accesses.advance(code, code.parameter("*f32"), code.range(0, 8))
    last = accesses.load(code, pointers).rows(7, 8)
    accesses.store(code, pointers, code.strided(last, (8,), (-1,)))
    return assemble(code, "reverse")


def test_the_disassembly_names_operations_types_and_registers(reversal):
    lines = [
        each.partition("#")[0].split() for each in machine.load(reversal).disassemble().split("\n")
    ]
    names = [each[3 if "=" in each else 1] for each in lines if each and each[0].isdigit()]
    assert names == ["Range.I32", "Advance.I32", "Load.I32", "Copy.I32", "Store.I32", "Return"]
    assert any(
        each[4].endswith("[7:8]") and each[5:] == ["(8", "by", "-1)"]
        for each in lines
        if "Copy.I32" in each
    )


@pytest.mark.parametrize(
    ("op", "change", "complaint"),
    [
        (Op.Advance, {"type": Type.F32}, "does not take that type"),
        (Op.Advance, {"type": Type.I64}, "wrong width"),
        (Op.Advance, {"operands": ()}, "count of operands"),
        (Op.Range, {"result": Operand(999)}, "no such register"),
        (Op.Range, {"result": None}, "needs a result"),
        (Op.Copy, {"attributes": None}, "lacks its attributes"),
        (Op.Copy, {"attributes": Layout([Axis(8, 1)])}, "reads past its register"),
        (Op.Copy, {"attributes": Layout([Axis(9, 0)])}, "do not fill its result"),
        (Op.Store, {"op": Op.Jump, "operands": (), "attributes": Target(6)}, "jumps to nowhere"),
        (Op.Return, {"op": Op.Barrier}, "does not end with Return"),
    ],
)
def test_the_verifier_refuses(reversal, op, change, complaint):
    changed = [each._replace(**change) if each.op == op else each for each in reversal.instructions]
    with pytest.raises(ValueError, match=complaint):
        machine.load(reversal._replace(instructions=changed))


ARITHMETIC = {
    Op.Add: torch.add,
    Op.Sub: torch.sub,
    Op.Mul: torch.mul,
    Op.Min: torch.minimum,
    Op.Max: torch.maximum,
    Op.And: torch.bitwise_and,
    Op.Or: torch.bitwise_or,
    Op.Xor: torch.bitwise_xor,
}
BY_CONSTANT = {
    Op.Div: lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    Op.Rem: torch.fmod,
    Op.ShiftLeft: torch.bitwise_left_shift,
    Op.ShiftRight: torch.bitwise_right_shift,
}
TESTS = {Op.Less: torch.lt, Op.LessOrEqual: torch.le, Op.Equal: torch.eq, Op.NotEqual: torch.ne}


class Indices:
    """Random integers and masks, each as the machine's value and as the CPU's tensor."""

    def __init__(self, seed):
        self.random, self.code = random.Random(seed), Code()
        self.shape = self.random.choice([(8, 8), (4, 16), (1, 64), (32, 2)])
        self.dtype = self.random.choice(["i32", "i64"])
        self.like = torch.zeros(self.shape, dtype=getattr(torch, f"int{self.dtype[1:]}"))

    def constant(self, *choices):
        number = self.random.choice(choices)
        return self.code.constant(number, self.dtype, self.shape), self.like + number

    def leaf(self):
        code, start, axis = (
            self.code,
            self.random.choice([0, 0, 3, -5, 16]),
            self.random.randrange(4),
        )
        if axis == 3:
            return self.constant(0, 1, -1, 2, 7, 8, 20, -3, 64, 2**30)
        count = self.shape[axis] if axis < 2 else self.like.numel()
        value, tensor = (
            convert(code, code.range(start, count), self.dtype),
            torch.arange(count) + start,
        )
        if axis == 2:
            return value.viewed(self.shape), tensor.view(self.shape).to(self.like)
        return code.along(value, axis, self.shape), tensor.unsqueeze(1 - axis).to(
            self.like
        ) + self.like

    def integer(self, depth):
        kind = self.random.random()
        if depth == 0 or kind < 0.15:
            return self.leaf()
        a, x = self.integer(depth - 1)
        if kind < 0.25:
            moved = self.code.permute(a, (1, 0)).viewed(self.shape)
            return moved, x.T.reshape(self.shape)
        if kind < 0.5:
            op, (b, y) = self.random.choice(list(BY_CONSTANT)), self.constant(1, 2, 3, 4, 8, 16)
            return self.code.apply(op, a, b), BY_CONSTANT[op](x, y)
        op, (b, y) = self.random.choice([*ARITHMETIC, Op.Add, Op.Add]), self.integer(depth // 2)
        return self.code.apply(op, a, b), ARITHMETIC[op](x, y)

    def mask(self, depth):
        if depth == 0:
            op, (a, x), (b, y) = self.random.choice(list(TESTS)), self.integer(1), self.integer(0)
            return self.code.test(op, a, b), TESTS[op](x, y)
        op = self.random.choice([Op.And, Op.And, Op.Or, Op.Xor])
        (a, x), (b, y) = self.mask(depth - 1), self.mask(0)
        return self.code.apply(op, a, b), ARITHMETIC[op](x, y)


def test_a_form_never_changes_a_result():
    """Stores a random index, and loads and stores through it under a random mask."""
    table = torch.arange(4096, dtype=torch.int32)
    for seed in range(1500):
        made = Indices(seed)
        code, (index, expected), (mask, chosen) = made.code, made.integer(3), made.mask(seed % 3)
        source, indices, loaded, marked = map(
            code.parameter, ["*i32", f"*{made.dtype}", "*i32", "*i32"]
        )
        lanes = code.range(0, 64).viewed(made.shape)
        accesses.store(code, accesses.advance(code, indices, lanes), index)
        outputs = [
            made.like.to("openreg"),
            *(torch.zeros(4096, dtype=torch.int32, device="openreg") for _ in range(2)),
        ]
        reaches = expected.max() < 2048 and expected.min() > -2048
        if reaches:
            places = code.apply(Op.Add, index, 2048)
            found = accesses.load(
                code, accesses.advance(code, source, places), mask, code.constant(-1, "i32")
            )
            accesses.store(code, accesses.advance(code, loaded, lanes), found)
            accesses.store(code, accesses.advance(code, marked, places), found, mask)
        launch(code, table.to("openreg"), *outputs)
        assert torch.equal(outputs[0].cpu(), expected), seed
        if reaches:
            wanted = torch.where(chosen, expected + 2048, -1).flatten()
            assert outputs[1][:64].tolist() == wanted.tolist(), seed
            assert torch.equal(outputs[2].cpu(), table * torch.isin(table, wanted)), seed

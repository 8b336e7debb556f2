"""Branches, loops and calls."""

from collections.abc import Sequence

from openreg._C.machine import Fixed, Op
from openreg._simulator.machine.code import Label
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.triton.lowering import descriptors
from openreg._simulator.triton.lowering.context import Context
from openreg._simulator.triton.ttir import Block, Operation, Region, Type

RULES = Rules()


def _successors(context: Context, branch: Operation) -> list[tuple[str, list[Value]]]:
    return [(label, context.look_up(names)) for label, names in branch.successors]


def _new_variable(context: Context, type: Type) -> Value:
    if type.is_descriptor:
        return context.new((descriptors.lanes_of(type),), "i64")
    return context.new(type.shape, type.dtype)


def _run_body(context: Context, block: Block) -> list[Value]:
    """Gives what it yields. The printed form leaves out a yield of nothing."""
    ends = block.operations and block.operations[-1].name in ("scf.yield", "scf.condition")
    context.run(block.operations[: -1 if ends else None])
    return context.look_up(block.operations[-1].operands) if ends else []


def _choose(context: Context, condition: Value, yes: list[Value], no: list[Value]) -> list[Value]:
    return [context.select(condition, *pair) for pair in zip(yes, no, strict=True)]


def _run_every_path(
    context: Context, region: Region, index: int, values: Sequence[Value]
) -> list[Value]:
    """Lanes may go different ways, so all ways are taken, and each lane then picks its result."""
    *body, last = region[index].operations
    context.bind(region[index].arguments, values)
    context.run(body)
    if not last.name.startswith("cf."):
        return context.look_up(last.operands)
    condition = context.look_up(last.operands[:1])
    ways = []
    for label, passed in _successors(context, last):
        target = [block.label for block in region].index(label)
        if target <= index:
            raise context.unsupported("a loop in a function that is applied to each element")
        ways.append(_run_every_path(context, region, target, passed))
    return ways[0] if len(ways) == 1 else _choose(context, condition[0], *ways)


def apply_to_lanes(context: Context, region: Region, blocks: Sequence[Value]) -> list[Value]:
    """Calls a function of scalars for every lane of `blocks` at once."""
    outer, context.is_lanewise = (context.is_lanewise, context.line), True
    results = _run_every_path(context, region, 0, blocks)
    context.is_lanewise, context.line = outer
    return [context.broadcast(each, blocks[0].shape) for each in results]


def _run_blocks(context: Context, region: Region) -> list[Value]:
    """The end of the function is one more block, whose arguments are the results."""
    labels = {label: Label() for label in (*(block.label for block in region), "end")}
    arguments: dict[str, list[Value]] = {}

    def go(label: str, values: list[Value]) -> None:
        arguments.setdefault(label, [context.new(each.shape, each.dtype) for each in values])
        context.assign(arguments[label], values)
        context.jump(labels[label])

    for block in region:
        context.place(labels[block.label])
        context.bind(block.arguments, arguments.get(block.label, []))
        *body, last = block.operations
        context.run(body)
        context.line = last.line
        ways = _successors(context, last) or [("end", context.look_up(last.operands))]
        if last.name == "cf.cond_br":
            context.jump_if_none(context.values[last.operands[0]], otherwise := Label())
            go(*ways[0])
            context.place(otherwise)
        go(*ways[-1])
    context.place(labels["end"])
    return arguments["end"]


def inline(context: Context, function: Operation, arguments: Sequence[Value]) -> list[Value]:
    outer, context.values = context.values, {}
    context.bind(list(function.parameters), arguments)
    (body,) = function.regions
    if context.is_lanewise or len(body) == 1:
        results = _run_every_path(context, body, 0, [])
    else:
        results = _run_blocks(context, body)
    context.values = outer
    return results


@RULES.of("tt.call")
def _call(context: Context, op: Operation, *arguments: Value) -> list[Value]:
    return inline(context, context.functions[op.symbol], arguments)


@RULES.of("tt.map_elementwise")
def _map(context: Context, op: Operation, *blocks: Value) -> list[Value]:
    pack = op.integer("pack") or 1
    count = blocks[0].lanes // pack
    parts = [context.permute(each.viewed((count, pack)), (1, 0)) for each in blocks]
    results = apply_to_lanes(
        context, op.regions[0], [each.rows(i, i + 1) for each in parts for i in range(pack)]
    )
    packed = [context.new((pack, count), each.dtype) for each in op.types]
    for i, result in enumerate(results):
        context.copy(result, packed[i // pack].rows(i % pack, i % pack + 1))
    return [context.permute(each, (1, 0)).viewed(blocks[0].shape) for each in packed]


@RULES.of("scf.if")
def _if(context: Context, op: Operation, condition: Value) -> list[Value]:
    if context.is_lanewise and op.results:
        return _choose(context, condition, *(_run_body(context, each[0]) for each in op.regions))
    if context.is_lanewise:
        raise context.unsupported("a side effect in a function that is applied to each element")
    results = [_new_variable(context, each) for each in op.types]
    otherwise, end = Label(), Label()
    context.jump_if_none(condition, otherwise)
    context.assign(results, _run_body(context, op.regions[0][0]))
    context.jump(end)
    context.place(otherwise)
    for region in op.regions[1:]:
        context.assign(results, _run_body(context, region[0]))
    context.place(end)
    return results


def _loop_variables(context: Context, op: Operation) -> list[Value]:
    if context.is_lanewise:
        raise context.unsupported("a loop in a function that is applied to each element")
    variables = [context.copy(context.values[first]) for first in op.initializers.values()]
    context.bind(list(op.initializers), variables)
    return variables


@RULES.of("scf.for")
def _for(context: Context, op: Operation) -> list[Value]:
    limit, step = context.look_up(op.operands[2:4])
    counter, *variables = _loop_variables(context, op)
    is_unsigned = op.keyword == "unsigned"
    context.jump_if_none(context.test(Op.Less, counter, limit, is_unsigned), end := Label())
    top = context.place(Label())
    values = _run_body(context, op.regions[0][0])
    context.line = op.line
    context.assign([counter, *variables], [context.apply(Op.Add, counter, step), *values])
    context.jump_if_any(context.test(Op.Less, counter, limit, is_unsigned), top)
    context.place(end)
    return variables


@RULES.of("scf.while")
def _while(context: Context, op: Operation) -> list[Value]:
    (before,), (after,) = op.regions
    variables = _loop_variables(context, op)
    top, end = context.place(Label()), Label()
    condition, *results = _run_body(context, before)
    context.jump_if_none(condition, end)
    context.bind(after.arguments, results)
    context.assign(variables, _run_body(context, after))
    context.jump(top)
    context.place(end)
    return results


@RULES.of("tt.get_program_id", "tt.get_num_programs")
def _coordinate(context: Context, op: Operation) -> Value:
    first = Fixed.ProgramX if op.name == "tt.get_program_id" else Fixed.GridX
    return context.fixed[first + "xyz".index(op.keyword)]


@RULES.of("gpu.barrier", "ttg.barrier", "ttg.local_barrier")
@RULES.of("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def _nothing(context: Context, op: Operation, *operands: Value) -> None:
    """A program's lanes move in step, and one launch ends before the next begins."""

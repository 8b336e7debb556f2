"""What the threads of a block or of a warp do together."""

from openreg._C.machine import Op, Type
from openreg._simulator.machine.code import Draft, Label
from openreg._simulator.machine.occupancy import WARP_SIZE
from openreg._simulator.machine.program import Message, Reduction
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx.frame import is_unsigned
from openreg._simulator.ptx.syntax import Operand, Statement
from openreg._simulator.ptx.threads import Threads

RULES = Rules()

_MISSED_BARRIER = Message(
    "has a barrier that some of the block's threads do not reach",
    "bad-barrier",
    "move __syncthreads() out of the branch or the loop, so that every thread calls it",
    shows_value=False,
)
_ABSENT_LANE = Message(
    "calls a warp's function with a mask that names a lane which does not make the call",
    "bad-barrier",
    "move the call out of the branch, or take its mask from __ballot_sync before it",
    shows_value=False,
)
_COMBINERS = {
    "add": Op.Add,
    "min": Op.Min,
    "max": Op.Max,
    "and": Op.And,
    "or": Op.Or,
    "xor": Op.Xor,
}


def _spread(frame: Threads, value: Value) -> Value:
    return frame.code.whole(frame.code.broadcast(value, (frame.lanes,)))


def _fold(frame: Threads, op: Op, value: Value, count: int) -> Value:
    """Each lane gets the result for its group of `count`."""
    code, groups = frame.code, frame.lanes // count
    folded = code.new((groups,), value.dtype)
    code.compute(
        Op.Reduce, Type.I32, folded, _spread(frame, value), attributes=Reduction(op, count, 1)
    )
    return code.strided(folded, (groups, count), (1, 0)).viewed((frame.lanes,))


def _ballot(frame: Threads, votes: Value) -> Value:
    code = frame.code
    bits = code.apply(Op.And, code.apply(Op.ShiftLeft, 1, frame.lane), votes)
    return _fold(frame, Op.Or, bits, WARP_SIZE)


def _absent(frame: Threads) -> Value:
    code = frame.code
    absent = code.apply(Op.Xor, frame.active, frame.mask) if frame.guard else code.constant(0, "i1")
    for each in frame.bypassers:
        absent = code.apply(Op.Or, absent, each)
    return absent


def _members(frame: Threads, operand: Operand) -> Value:
    """The lanes that a warp's function names. The sanitizer checks that all of them call it."""
    code, members = frame.code, frame.get(operand, "b32")
    if frame.bypassers:
        end = code.skip_unless_inspected()
        code.jump_if_none(absent := _absent(frame), end)
        missing = code.test(Op.NotEqual, code.apply(Op.And, _ballot(frame, absent), members), 0)
        code.expect(code.invert(code.both(frame.mask, missing)), members, _ABSENT_LANE)
        code.place(end)
    code.emit(Draft(Op.WarpBarrier, operands=[frame.mask]))
    return members


@RULES.of("bar", "barrier")
def _barrier(frame: Threads, statement: Statement) -> None:
    code = frame.code
    if statement.has("warp"):
        _members(frame, statement.operands[0])
        return
    if statement.has("arrive", "cluster") or len(statement.operands) > (
        3 if statement.has("red") else 1
    ):
        raise code.unsupported(f"`{statement}` for a part of a block")
    after = Label()
    if frame.guard:
        code.jump_if_none(frame.mask, after)
    if frame.bypassers or frame.guard:
        end = code.skip_unless_inspected()
        code.expect(code.invert(_absent(frame)), code.constant(0, "i64"), _MISSED_BARRIER)
        code.place(end)
    code.emit(Draft(Op.Barrier))
    code.place(after)
    if statement.has("red"):
        votes = frame.get(statement.operands[-1], "pred")
        if statement.has("and"):
            votes = code.invert(votes)
        count = _fold(
            frame,
            Op.Add,
            code.apply(Op.And, code.both(frame.mask, votes).typed("i32"), 1),
            frame.lanes,
        )
        if not statement.has("popc"):
            count = code.test(Op.Equal if statement.has("and") else Op.NotEqual, count, 0)
        frame.put(statement.operands[0], count, statement.types[0])


def _from_lanes(frame: Threads, value: Value, lanes: Value) -> Value:
    """What those lanes of each thread's own warp have."""
    code = frame.code
    threads = code.apply(Op.Add, code.apply(Op.Sub, frame.thread, frame.lane), lanes)
    result = code.new((frame.lanes,), value.dtype)
    type = Type.I64 if value.bits == "i64" else Type.I32
    return code.compute(Op.Gather, type, result, _spread(frame, value), _spread(frame, threads))


def _source_lanes(
    frame: Threads, statement: Statement, given: Value, limits: Value
) -> tuple[Value, Value]:
    """Also whether each lies within its segment of the warp. If not, it is the lane itself."""
    code, lane = frame.code, frame.lane
    given = code.apply(Op.And, given, WARP_SIZE - 1)
    segment = code.apply(Op.And, code.apply(Op.ShiftRight, limits, 8), WARP_SIZE - 1)
    within = code.apply(Op.Xor, segment, WARP_SIZE - 1)
    first = code.apply(Op.And, lane, segment)
    bound = code.apply(Op.Or, first, code.apply(Op.And, limits, within))
    if statement.has("up"):
        source = code.apply(Op.Sub, lane, given)
        is_inside = code.test(Op.LessOrEqual, bound, source)
    else:
        if statement.has("idx"):
            source = code.apply(Op.Or, first, code.apply(Op.And, given, within))
        else:
            source = code.apply(Op.Add if statement.has("down") else Op.Xor, lane, given)
        is_inside = code.test(Op.LessOrEqual, source, bound)
    return code.select(is_inside, source, lane), is_inside


@RULES.of("shfl")
def _shuffle(frame: Threads, statement: Statement) -> None:
    code, mask = frame.code, frame.mask
    targets, value, given, limits, members = statement.operands
    _members(frame, members)
    sources, is_inside = _source_lanes(
        frame, statement, frame.get(given, "b32"), frame.get(limits, "b32")
    )
    result = _from_lanes(frame, frame.get(value, "b32"), sources)
    code.jump_if_none(code.invert(mask), end := Label())
    is_absent = code.both(mask, code.invert(_from_lanes(frame, mask, sources)))
    code.copy(code.map(Op.Undefine, Type.I32, "i32", is_absent, result), result)
    code.place(end)
    if isinstance(targets, list):
        frame.put(targets[1], is_inside, "pred")
    frame.put(targets[0] if isinstance(targets, list) else targets, result, "b32")


@RULES.of("activemask")
def _active_mask(frame: Threads, statement: Statement) -> None:
    frame.put(statement.operands[0], _ballot(frame, frame.mask), "b32")


@RULES.of("vote")
def _vote(frame: Threads, statement: Statement) -> None:
    code = frame.code
    target, vote, members = statement.operands
    voters = code.apply(Op.And, _ballot(frame, frame.mask), _members(frame, members))
    ayes = code.apply(
        Op.And, _ballot(frame, code.both(frame.mask, frame.get(vote, "pred"))), voters
    )
    are_all, are_none = code.test(Op.Equal, ayes, voters), code.test(Op.Equal, ayes, 0)
    results = {
        "ballot": ayes,
        "all": are_all,
        "any": code.invert(are_none),
        "uni": code.apply(Op.Or, are_all, are_none),
    }
    mode = next(filter(statement.has, results))  # cub writes it before `.sync`.
    frame.put(target, results[mode], statement.types[0])


def _each_member(frame: Threads, statement: Statement) -> list[tuple[Value, Value]]:
    """For each lane of a warp: whether it takes part with this one, and its operand."""
    code, warps = frame.code, frame.lanes // WARP_SIZE
    members = code.apply(Op.And, _ballot(frame, frame.mask), _members(frame, statement.operands[2]))
    value = _spread(frame, frame.get(statement.operands[1], statement.types[0]))
    return [
        (
            code.test(Op.NotEqual, code.apply(Op.And, members, 1 << lane), 0),
            code.strided(value.rows(lane, lane + 1), (warps, WARP_SIZE), (WARP_SIZE, 0)).viewed(
                value.shape
            ),
        )
        for lane in range(WARP_SIZE)
    ]


@RULES.of("redux")
def _reduce(frame: Threads, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    op = _COMBINERS[statement.modifiers[1]]
    is_ordered = op in (Op.Min, Op.Max)
    combine = code.apply_unsigned if is_ordered and is_unsigned(type) else code.apply
    result = (
        code.constant(0, "i32")
        if op in (Op.Add, Op.Xor)
        else frame.get(statement.operands[1], type)
    )
    for takes_part, value in _each_member(frame, statement):
        result = code.select(takes_part, combine(op, result, value), result)
    frame.put(statement.operands[0], result, type)


@RULES.of("match")
def _match(frame: Threads, statement: Statement) -> None:
    if not statement.has("any"):
        raise frame.unsupported(statement)
    code, own = frame.code, frame.get(statement.operands[1], statement.types[0])
    result = code.constant(0, "i32")
    for lane, (takes_part, value) in enumerate(_each_member(frame, statement)):
        is_equal = code.both(takes_part, code.test(Op.Equal, value, own))
        result = code.apply(Op.Or, result, code.apply(Op.And, is_equal, 1 << lane))
    frame.put(statement.operands[0], result, "b32")

"""Lowers a kernel for one shape of launch. `flow` describes how its threads branch."""

from collections import Counter

from openreg._C.machine import Op
from openreg._simulator.machine.assembly import assemble
from openreg._simulator.machine.code import Label
from openreg._simulator.machine.program import Program
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx import arithmetic, conversions, cooperation, logic, memory, services
from openreg._simulator.ptx.flow import Block, Flow, Loop
from openreg._simulator.ptx.parameters import with_direct_loads
from openreg._simulator.ptx.syntax import Body, Declaration
from openreg._simulator.ptx.threads import Shape, Threads

_FAMILIES = (arithmetic, conversions, logic, memory, cooperation, services)
_RULES = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}


def _is_needed_elsewhere(block: Block, name: str) -> bool:
    """Whether threads that are waiting may still need what a variable holds in their lanes."""
    return any(name in each.live_in for each in block.waited_at)


def _cooperates(block: Block) -> bool:
    return any(each.opcode in cooperation.RULES for each in block.statements)


class _Lowering:
    """A PTX register that is set in one place is just the value that was computed there.

    Any other is a variable, with a register of the machine's that the blocks assign as they end.
    """

    def __init__(self, frame: Threads, flow: Flow) -> None:
        self._frame, self._code, self._flow = frame, frame.code, flow
        self._waiting = {each: self._code.new((frame.lanes,), "i1") for each in flow.blocks}
        for mask in self._waiting.values():
            mask.register.is_kept = True  # Each is empty again when a program ends.
        # These have the mask of an earlier block, which spares joining the masks of a branch.
        self._heirs: dict[Block, Block] = {}
        for block in flow.blocks:
            if (
                (found := flow.meeting_place(block))
                and found[0] is not flow.end
                and not any(map(_cooperates, found[1]))
            ):
                self._heirs[block] = found[0]
                self._waiting[found[0]] = self._waiting[block]
        self._inheriting = {*self._heirs.values(), flow.end}
        self._tops: dict[Loop, Label] = {}
        self._variables: dict[str, Value] = {}
        results = [
            (block, name)
            for block in flow.blocks
            for name in block.written
            if name in block.live_out
        ]
        counts = Counter(name for _, name in results)
        for block, name in results:
            if (
                counts[name] > 1
                or name in flow.blocks[0].live_in
                or _is_needed_elsewhere(block, name)
            ):
                self._variables[name] = self._code.new(
                    (frame.lanes,), f"i{block.written[name].bits}"
                )
        self._changing = {
            each.register for each in (*self._variables.values(), *self._waiting.values())
        }
        self._unset = set(self._variables)

    def run(self) -> None:
        code, frame, blocks = self._code, self._frame, self._flow.blocks
        frame.values.update(self._variables)
        code.copy(code.test(Op.Less, frame.thread, frame.count), self._waiting[blocks[0]])
        for block in blocks:
            if block.loops and block.loops[-1].header is block:
                self._enter(block.loops[-1])
            if block is not self._flow.end:
                code.jump_if_none(self._waiting[block], skip := Label())
                self._run_block(block)
                code.place(skip)
            for loop in reversed(block.loops):
                if loop.end == block.position + 1:
                    code.jump_if_any(self._waiting[loop.header], self._tops[loop])

    def _enter(self, loop: Loop) -> None:
        """A register that lasts from one iteration to the next has to be set before the first."""
        for block in self._flow.blocks[loop.header.position : loop.end]:
            for name in sorted(self._unset & block.written.keys()):
                variable = self._variables[name]
                self._code.copy(self._code.constant(0, variable.dtype, variable.shape), variable)
                self._unset.remove(name)
        self._tops[loop] = self._code.place(Label())

    def _run_block(self, block: Block) -> None:
        code, frame = self._code, self._frame
        frame.active = self._waiting[block]
        frame.bypassers = (
            [self._waiting[each] for each in self._flow.bypassing(block)]
            if _cooperates(block)
            else []
        )
        for statement in block.statements:
            frame.run(statement)
        code.line = block.line or code.line
        leaving = [frame.active]
        if block.condition:
            taken = code.both(frame.active, frame.get(block.condition, "pred"))
            leaving = [taken, code.apply(Op.Xor, frame.active, taken)]
        self._keep_results(block)
        self._pass_on(block, leaving)

    def _keep_results(self, block: Block) -> None:
        code, values = self._code, self._frame.values
        variables, results = [], []
        for name in block.written:
            value = values.get(name)
            if value is None or name not in block.live_out:
                pass
            elif (variable := self._variables.get(name)) is not None:
                if _is_needed_elsewhere(block, name):
                    value = code.select(self._frame.active, value, variable)
                variables.append(variable)
                results.append(code.broadcast(value, variable.shape))
                self._unset.discard(name)
            elif value.register in self._changing:
                values[name] = code.copy(value)
            if name in self._variables:
                values[name] = self._variables[name]
        code.assign(variables, results)

    def _pass_on(self, block: Block, leaving: list[Value]) -> None:
        code, own = self._code, self._waiting[block]
        staying = code.constant(0, "i1", own.shape)
        for successor, mask in zip(block.successors, leaving, strict=True):
            if successor in self._inheriting:
                continue
            waiting = self._waiting[successor]
            if waiting is own:
                staying = code.apply(Op.Or, staying, mask)
            elif len(successor.predecessors) == 1 and successor.loops == block.loops:
                code.copy(mask, waiting)
            else:
                code.copy(code.apply(Op.Or, waiting, mask), waiting)
        if block not in self._heirs:
            code.assign([own], [staying])


def lower(name: str, body: Body, parameters: list[Declaration], shape: Shape) -> Program:
    """Raises `NotImplementedError`, with the line, for what cannot run."""
    body = with_direct_loads(body, parameters)
    frame = Threads(_RULES, body, parameters, shape)
    _Lowering(frame, Flow(body.items)).run()
    program = assemble(frame.code, name)
    named = [
        each._replace(name=text) for each, text in zip(program.parameters, frame.names, strict=True)
    ]
    if frame.has_unknown_origins:
        named = [each._replace(may_be_read=True, may_be_written=True) for each in named]
    return program._replace(
        parameters=named, threads=shape.block, arrays=tuple(frame.arrays.values())
    )

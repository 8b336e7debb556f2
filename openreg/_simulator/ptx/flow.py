"""How the lanes of a block of threads branch.

Each basic block has a mask of the threads that wait to run it. The basic blocks are laid out so
that every branch goes forward but those that repeat a loop, and they run in that order, each only
if a thread is waiting. So threads that have parted meet again as early as they can, and all have
come to a barrier before any passes it.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import networkx

from openreg._simulator.ptx.syntax import CARRY, Statement, Symbol, Variable, leaves

_ENDINGS = ("bra", "exit", "trap", "__assertfail")
_WITHOUT_RESULT = ("bra", "brx", "nanosleep")


def variables_written(statement: Statement) -> list[Variable]:
    has_result = statement.opcode not in _WITHOUT_RESULT and bool(statement.operands)
    if statement.opcode in ("bar", "barrier"):
        has_result = statement.has("red")
    first = statement.operands[0] if has_result else None
    found = leaves(first) if isinstance(first, Variable | list) else ()
    written = [each for each in found if isinstance(each, Variable)]
    return [*written, CARRY] if statement.has("cc") else written


def _names_read(statement: Statement, written: list[Variable]) -> Iterator[str]:
    """A statement that has a guard may leave its results as they were, which is to read them."""
    skips_first = not statement.guard and any(each != CARRY for each in written)
    operands = statement.operands[1:] if skips_first else statement.operands
    for each in (*leaves(operands), statement.guard):
        if isinstance(each, Variable):
            yield each.name
    if statement.opcode in ("addc", "subc", "madc"):
        yield CARRY.name


@dataclasses.dataclass(eq=False)
class Block:
    number: int  # In the PTX's order.
    statements: list[Statement] = dataclasses.field(default_factory=list)
    condition: Variable | None = None  # Of its branch, if it has two successors.
    line: str = ""  # Of that branch.
    successors: list["Block"] = dataclasses.field(default_factory=list)  # The branch's is first.
    predecessors: list["Block"] = dataclasses.field(default_factory=list)
    position: int = 0  # In the layout.
    loops: tuple["Loop", ...] = ()  # From the outermost.
    written: dict[str, Variable] = dataclasses.field(default_factory=dict)
    live_in: set[str] = dataclasses.field(default_factory=set)
    live_out: set[str] = dataclasses.field(default_factory=set)
    # The blocks at which other threads may be waiting while this one runs.
    waited_at: list["Block"] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Loop:
    header: Block
    end: int = 0  # The position after its last block.


def _split(items: Iterable[Statement | Symbol]) -> list[Block]:
    blocks, labelled = [Block(0)], {}
    targets: dict[Block, Statement] = {}
    for item in items:
        if isinstance(item, Symbol):
            if blocks[-1].statements or len(blocks) == 1:
                blocks.append(Block(len(blocks)))
            labelled[item] = blocks[-1]
        elif item.opcode in _ENDINGS:
            if item.opcode not in ("bra", "exit"):
                blocks[-1].statements.append(item)
            targets[blocks[-1]] = item
            blocks.append(Block(len(blocks)))
        else:
            blocks[-1].statements.append(item)
    blocks.append(end := Block(len(blocks)))
    for block, following in itertools.pairwise(blocks):
        if ending := targets.get(block):
            target = ending.operands[0] if ending.opcode == "bra" else None
            block.successors.append(labelled[target] if isinstance(target, Symbol) else end)
            block.condition, block.line = ending.guard, ending.line
        if not ending or ending.guard:
            block.successors.append(following)
    return blocks


def _past_empty_blocks(block: Block) -> Block:
    seen = set()
    while not block.statements and len(block.successors) == 1 and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


class Flow:
    def __init__(self, items: Iterable[Statement | Symbol]) -> None:
        blocks = _split(items)
        for block in blocks:
            block.successors = list(map(_past_empty_blocks, block.successors))
        self.end = blocks[-1]  # Where the threads that have finished go.
        whole = networkx.DiGraph({each: each.successors for each in blocks})
        self._graph = whole.subgraph(networkx.descendants(whole, blocks[0]) | {blocks[0]}).copy()
        self.blocks: list[Block] = []
        self._lay_out(self._graph, ())
        for block in self.blocks:
            for successor in block.successors:
                successor.predecessors.append(block)
                self._note_wait(block, successor)
        self._find_live_variables()

    def _lay_out(self, graph: Any, loops: tuple[Loop, ...]) -> None:
        """Each cycle is a loop, which is laid out alike without the branches to its header."""
        components = networkx.condensation(graph)
        members = {
            node: sorted(each, key=lambda block: block.number)
            for node, each in components.nodes(data="members")
        }
        order = networkx.lexicographical_topological_sort(
            components, lambda node: members[node][0].number
        )
        for blocks in map(members.__getitem__, order):
            if len(blocks) == 1 and not graph.has_edge(blocks[0], blocks[0]):
                blocks[0].position, blocks[0].loops = len(self.blocks), loops
                self.blocks.append(blocks[0])
                continue
            inside = set(blocks)
            loop = Loop(
                next(each for each in blocks if not inside.issuperset(self._graph.pred[each]))
            )
            body = graph.subgraph(blocks).copy()
            body.remove_edges_from(list(body.in_edges(loop.header)))
            self._lay_out(body, (*loops, loop))
            loop.end = len(self.blocks)

    def _note_wait(self, source: Block, target: Block) -> None:
        if target is self.end:
            return
        left = [each for each in source.loops if each not in target.loops]
        begin = left[0].header.position if left else source.position + 1
        end = target.position if target.position > source.position else target.loops[-1].end
        for block in self.blocks[begin:end]:
            if target not in block.waited_at:
                block.waited_at.append(target)

    def _find_live_variables(self) -> None:
        for block in self.blocks:
            for statement in block.statements:
                written = variables_written(statement)
                block.live_in.update(set(_names_read(statement, written)) - block.written.keys())
                block.written.update((each.name, each) for each in written)
            if block.condition and block.condition.name not in block.written:
                block.live_in.add(block.condition.name)
        pending = list(self.blocks)
        while pending:
            block = pending.pop()
            for before in block.predecessors:
                if new := block.live_in - before.live_out:
                    before.live_out |= new
                    before.live_in |= new - before.written.keys()
                    pending.append(before)

    def meeting_place(self, block: Block) -> tuple[Block, list[Block]] | None:
        """The next block that just the same threads run, if there is one, and those in between."""
        furthest = block.position + 1
        for position in range(block.position, len(self.blocks)):
            each = self.blocks[position]
            if each is not block and any(
                before.position < block.position or before.position >= position >= furthest
                for before in each.predecessors
            ):
                return None
            if position == furthest and each.loops == block.loops:
                return each, self.blocks[block.position + 1 : position]
            if each is self.end or any(
                after.position <= block.position for after in each.successors
            ):
                return None
            furthest = max(furthest, *(after.position for after in each.successors))
        return None

    @functools.cached_property
    def _before_a_barrier(self) -> set[Block]:
        found: set[Block] = set()
        for block in reversed(self.blocks):
            has_barrier = any(
                each.opcode in ("bar", "barrier") and not each.has("warp")
                for each in block.statements
            )
            if has_barrier and block not in found:
                found |= networkx.ancestors(self._graph, block) | {block}
        return found

    def bypassing(self, block: Block) -> list[Block]:
        """Where a thread would be that has missed `block`, and is not simply on its way out."""
        later = networkx.descendants(self._graph, block) if block.waited_at else set()
        return [each for each in block.waited_at if each in later or each in self._before_a_barrier]

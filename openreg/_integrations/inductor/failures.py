"""Gets an exception out of a kernel's OpenMP threads.

One that leaves an iteration of a shared loop ends the process, and Inductor's check of an index
throws. So each iteration catches its own, the rest are skipped, and the first is thrown again once
the threads have joined.
"""

import re

_THROWS = re.compile(r"\bTORCH_CHECK\b|\bthrow\b")
_SHARED_WORK = re.compile(r"#pragma omp (?:single|for(?: collapse\((\d+)\))?)")
_DECLARATIONS = "std::atomic<bool> openreg_failed{false}; std::exception_ptr openreg_failure;"
_TRY = "if (!openreg_failed.load(std::memory_order_relaxed)) try {"
_CATCH = (
    "} catch (...) "
    "{ if (!openreg_failed.exchange(true)) openreg_failure = std::current_exception(); }"
)
_RETHROW = "if (openreg_failure) std::rethrow_exception(openreg_failure);"


def _block_after(lines: list[str], start: int, depth: int = 1) -> tuple[int, int]:
    """The lines of the braces of the `depth`th nested block. Inductor puts each on its own."""
    opening = [at for at in range(start, len(lines)) if lines[at].strip() == "{"][depth - 1]
    return opening, lines.index(lines[opening].replace("{", "}"), opening)


def carry_out_of_threads(source: str) -> str:
    if not _THROWS.search(source):
        return source
    lines = source.split("\n")
    before, after = [""] * len(lines), [""] * len(lines)
    for at, line in enumerate(map(str.strip, lines)):
        if line.startswith("#pragma omp parallel"):
            _, closing = _block_after(lines, at)
            before[at] = f"{{ {_DECLARATIONS}\n"
            after[closing] = f" {_RETHROW} }}"
        elif work := _SHARED_WORK.match(line):
            # Nothing may come between collapsed loops, so this is the body of the innermost.
            opening, closing = _block_after(lines, at, int(work[1] or 1))
            after[opening], before[closing] = f" {_TRY}", f"{_CATCH}\n"
    return "\n".join(map("".join, zip(before, lines, after, strict=True)))

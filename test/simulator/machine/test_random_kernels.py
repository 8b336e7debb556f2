"""Random CUDA C++ kernels give what the same source gives when it is compiled for the host."""

import ctypes
import itertools
import random
import subprocess

import pytest
import torch

THREADS = 70
TYPES = ["unsigned", "int", "unsigned char", "short", "unsigned long long", "long long"]
NAMES = ["a", "b", "c", "d"]


class Source:
    """All arithmetic is unsigned, so nothing is undefined. Casts bring in signs and widths."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.labels = itertools.count()

    def expression(self, depth):
        choose = self.random.choice
        if depth == 0:
            return choose([*NAMES, *NAMES, "t", "n", f"{choose([1, 3, 8, 255, 65537, 2**31])}u"])
        x, y, type = self.expression(depth - 1), self.expression(depth // 2), choose(TYPES)
        test = choose(["<", "<=", "==", ">"])
        return "(unsigned)" + choose(
            [
                f"({x} {choose('+-*&|^')} {y})",
                f"({x} {choose('+-*&|^')} {y})",
                f"(({type}){x} >> ({y} % 32))",
                f"({x} << {choose([1, 5, 24])})",
                f"(({type}){x} {choose('/%')} ({type})({y} % 100 + 1))",
                f"(({type}){x} {choose('/%')} {choose([3, 8, 10])})",
                f"(({type}){x} {test} ({type}){y} ? {choose(NAMES)} : {y})",
                f"((unsigned long long)({type}){x} * {y} >> 29)",
                f"(int)((float)(short){x} / 3.0f)",
                f"own[{x} % 4]",
            ]
        )

    def statement(self, depth, in_loop):
        kind, condition = self.random.random(), f"{self.expression(1)} % 3 == 0"
        if depth == 0 or kind < 0.35:
            target = self.random.choice([*NAMES, f"own[{self.expression(0)} % 4]"])
            return f"{target} += {self.expression(3)};"
        if kind < 0.5:
            leave = self.random.choice(["break", "continue"] * in_loop + ["return a ^ b"])
            return f"if ({condition}) {leave};"
        if kind < 0.7:
            return (
                f"if ({condition}) {self.block(depth, in_loop)} else {self.block(depth, in_loop)}"
            )
        if kind < 0.8:
            cases = "".join(
                f"case {i}: {self.block(1, False)} {'break;' * (i % 2)}" for i in range(6)
            )
            return f"switch ({self.expression(1)} % 7) {{ {cases} }}"
        i, count = f"i{depth}", f"{self.expression(1)} % 5"
        if kind < 0.9:
            return f"for (unsigned {i} = {count}; {i}-- > 0;) {self.block(depth, True)}"
        label = f"inside{next(self.labels)}"  # A loop that can be entered in its middle.
        return f"""{{ unsigned {i} = {count}; if ({condition}) goto {label};
            while ({i}-- > 0) {{ {self.block(1, True)} {label}: {self.block(depth, True)} }} }}"""

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return "{ " + "\n".join(self.statement(depth - 1, in_loop) for _ in range(count)) + " }"

    def function(self, name):
        return f"""unsigned {name}(unsigned t, unsigned n, unsigned a) {{
            unsigned b = a * 7 + t, c = n, d = 1, own[4] = {{a, t, n, 5}};
            {self.block(4, False)} {self.block(3, False)}
            return a + 3 * b + 5 * c + 7 * d + own[t % 4];
        }}"""


def compiled_for_the_host(folder, functions):
    """Each gets a loop over the threads, which makes the same call as the kernel's."""
    loops = (
        f"""{function}
        extern "C" void run{seed}(unsigned* x, unsigned count, unsigned n) {{
            for (unsigned i = 0; i < count; ++i) {{
                unsigned t = i % {THREADS}, block = i / {THREADS};
                {call_of(seed)}
            }}
        }}\n"""
        for seed, function in functions.items()
    )
    (folder / "host.cpp").write_text("".join(loops))
    subprocess.run(
        ["c++", "-w", "-shared", "-fPIC", "host.cpp", "-o", "host.so"], cwd=folder, check=True
    )
    return ctypes.CDLL(folder / "host.so")


def call_of(seed):
    """A large launch treats a value by whether it depends on memory, on the block or on neither."""
    first = ["x[i]", "t", "block / 600", "block + t"][seed // 2 % 4]
    return f"x[i] ^= f{seed}(t, n, {first});"


@pytest.mark.correct_program
@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.full)])
def test_a_kernel_agrees_with_the_host(cuda, tmp_path, seeds):
    functions = {seed: Source(seed).function(f"f{seed}") for seed in seeds}
    host = compiled_for_the_host(tmp_path, functions)
    generator = torch.Generator().manual_seed(0)
    for seed, function in functions.items():
        launch = cuda(f"""__device__ {"__noinline__" * (seed % 2)} {function}
        extern "C" __global__ void kernel(unsigned* x, unsigned n) {{
            unsigned t = threadIdx.x, block = blockIdx.x, i = block * {THREADS} + t;
            {call_of(seed)}
        }}""")
        for blocks in (1, 2000):
            x = torch.randint(2**31, (blocks * THREADS,), dtype=torch.int32, generator=generator)
            launch(blocks, THREADS, result := x.to("openreg"), seed)
            host[f"run{seed}"](ctypes.c_void_p(x.data_ptr()), len(x), seed)
            assert torch.equal(result.cpu(), x), f"{seed}, in {blocks} blocks: {function}"

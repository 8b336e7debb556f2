"""Recursion, and calls through pointers. The sanitizer must stay quiet."""

import pytest
import torch

DEVICE = "openreg"
THREADS = 40


def results_of(cuda, functions, expression):
    launch = cuda(f"""{functions}
    extern "C" __global__ void kernel(int* x) {{
        int t = x[threadIdx.x];
        x[threadIdx.x] = {expression};
    }}""")
    launch(1, THREADS, x := torch.arange(THREADS, dtype=torch.int32, device=DEVICE))
    return x.tolist()


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.mark.correct_program
def test_threads_recurse_to_different_depths(cuda):
    source = "__device__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }"
    expected = [fibonacci(t % 11) * 100 + fibonacci(t % 4) for t in range(THREADS)]
    assert results_of(cuda, source, "f(t % 11) * 100 + f(t % 4)") == expected


@pytest.mark.correct_program
def test_each_frame_has_its_own_arrays_and_structures(cuda):
    source = """struct Pair { char tag; double sum; };
    __device__ __noinline__ int twice(int n) { return 2 * n; }
    __device__ __noinline__ Pair odd(int n, int* callers);
    __device__ __noinline__ Pair even(int n, int* callers) {
        int own[3] = {n, n + 1, n + 2};
        callers[n % 3] += twice(n);
        Pair inner = n ? odd(n - 1, own) : Pair{1, 0};
        return {char(inner.tag + 1), inner.sum + own[0] + 2 * own[1] + 3 * own[2]};
    }
    __device__ __noinline__ Pair odd(int n, int* callers) { return even(n / 2, callers); }
    __device__ int start(int n) {
        int a[3] = {};
        Pair pair = even(n, a);
        return pair.tag + pair.sum + a[n % 3];
    }"""

    def even(n, callers):
        own = [n, n + 1, n + 2]
        callers[n % 3] += 2 * n
        inner = even((n - 1) // 2, own) if n else 1
        return inner + 1 + own[0] + 2 * own[1] + 3 * own[2]

    assert results_of(cuda, source, "start(t)") == [
        even(t, [0] * 3) + 2 * t for t in range(THREADS)
    ]


@pytest.mark.correct_program
def test_virtual_functions_and_tables_of_pointers(cuda):
    source = """struct Shape { __device__ virtual int area(int scale) const = 0; };
    struct Square : Shape {
        int side;
        __device__ Square(int side) : side(side) {}
        __device__ int area(int scale) const override { return side * side * scale; }
    };
    struct Doubled : Shape {
        const Shape* inner;
        __device__ Doubled(const Shape* inner) : inner(inner) {}
        __device__ int area(int scale) const override { return inner->area(2 * scale) + 1; }
    };
    __device__ int area(int t) {
        Square square(t); Doubled once(&square), twice(&once);
        const Shape* shapes[] = {&square, &once, &twice};
        return shapes[t % 3]->area(1);
    }
    __device__ int total[64];
    __device__ void clear() { total[threadIdx.x] = 0; }
    __device__ void add() { total[threadIdx.x] += 5; }
    __device__ void (*steps[])() = {clear, add};
    __device__ int run(int t) { steps[1](); steps[t % 2](); return total[threadIdx.x]; }"""
    areas = [t * t * 2 ** (t % 3) + t % 3 for t in range(THREADS)]
    assert results_of(cuda, source, "area(t) + run(t)") == [
        area + 10 * (t % 2) for t, area in enumerate(areas)
    ]


@pytest.mark.correct_program
def test_a_variable_may_start_with_addresses(cuda):
    source = """struct Node { int value; Node* next; };
    __device__ Node tails[] = {{7}, {9}}, heads[] = {{0, tails + 1}, {0, tails}};
    __constant__ const char* names[] = {"a", "bc"};
    struct __attribute__((packed)) Packed { char tag; const char* name; };
    __device__ Packed packed = {1, "z"};"""
    expected = [[9, 7][t % 2] + ord("ab"[t % 2]) + ord("z") for t in range(THREADS)]
    expression = "heads[t % 2].next->value + names[t % 2][0] + packed.name[0]"
    assert results_of(cuda, source, expression) == expected


DEPTH = "__device__ __noinline__ int f(int n) { return n ? f(n - 1) * n % 7 + 1 : 0; }"


def test_a_recursion_may_be_128_deep_and_no_more(cuda):
    expected = 0
    for n in range(1, 128):
        expected = expected * n % 7 + 1
    assert results_of(cuda, DEPTH, "f(t + 88)")[-1] == expected
    with pytest.raises(RuntimeError, match=r"thread \(39, 0, 0\).*fits in the thread's stack"):
        results_of(cuda, DEPTH, "f(t + 89)")


def test_a_call_through_a_wild_pointer_is_a_device_error(cuda):
    source = "__device__ int one() { return 1; } __device__ int (*table[2])() = {one};"
    with pytest.raises(RuntimeError, match=r"thread \(3, 0, 0\).*pointer is to a function"):
        results_of(cuda, source, "table[t == 3]()")

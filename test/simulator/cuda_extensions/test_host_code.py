"""What an extension's host code gets from the CUDA runtime and from torch. See host.cu."""

import pytest
import torch

import openreg
from openreg._testing import hold, record_launches

pytestmark = pytest.mark.usefixtures("host_library")

host = torch.ops.host
ONE = (1, 1, 1)


def test_a_kernel_that_is_registered_for_cuda_runs():
    x = torch.randn(100)
    torch.testing.assert_close(host.doubled(x.cuda()).cpu(), 2 * x)


def test_a_cuda_kernel_does_not_serve_the_cpu():
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        host.doubled(torch.ones(1))


def test_kcuda_is_the_device_that_a_guard_has_chosen():
    made = host.made(torch.device("cuda:1"))
    assert (made.device, made.tolist()) == (torch.device("cuda:1"), [7] * 4)
    assert torch.cuda.current_device() == 0


def test_a_launch_passes_the_launch_point_on_the_current_stream():
    x, stream = torch.ones(4, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), record_launches() as launches:
        host.doubled(x)
    (launch,) = launches
    assert "scale" in launch.op
    assert launch.stream == stream


def test_a_launch_does_not_wait_for_its_stream():
    x = torch.ones(4, device="cuda")
    with hold(torch.cuda.current_stream()):
        y = host.doubled(x)
        assert not torch.cuda.current_stream().query()
    assert y.tolist() == [2] * 4


@pytest.mark.needs("graph")
def test_a_graph_replays_launches_and_copies():
    x, graph = torch.zeros(2, 3, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = host.first_columns(host.doubled(x), 2)
    x.copy_(torch.arange(6).view(2, 3))
    graph.replay()
    assert y.tolist() == [[0, 2], [6, 8]]


@pytest.mark.parametrize(
    ("grid", "block"),
    [
        ((0, 1, 1), ONE),
        ((2**31, 1, 1), ONE),
        ((1, 65536, 1), ONE),
        (ONE, (0, 1, 1)),
        (ONE, (1025, 1, 1)),
        (ONE, (33, 32, 1)),
        (ONE, (1, 1, 65)),
    ],
)
def test_a_launch_beyond_the_limits_is_an_invalid_configuration(grid, block):
    with pytest.raises(torch.AcceleratorError, match="invalid configuration argument\nIn nothing"):
        host.launch_nothing(grid, block, 0, 0, True)
    assert torch.ones(1, device="cuda").item() == 1  # The device lives on.


@pytest.mark.parametrize(
    ("grid", "block", "shared", "limit"),
    [
        ((1, 65535, 1), ONE, 0, 0),
        (ONE, (32, 32, 1), 0, 0),
        (ONE, (1, 1, 64), 0, 0),
        (ONE, ONE, 48 * 1024, 0),
        (ONE, ONE, 163 * 1024, 163 * 1024),
    ],
)
def test_a_launch_at_the_limits_runs(grid, block, shared, limit):
    with record_launches() as launches:
        host.launch_nothing(grid, block, shared, limit, True)
    assert len(launches) == 1


@pytest.mark.parametrize(("shared", "limit"), [(48 * 1024 + 1, 0), (0, 163 * 1024 + 1), (9, 8)])
def test_too_much_shared_memory_is_an_invalid_argument(shared, limit):
    with pytest.raises(torch.AcceleratorError, match=r"invalid argument\n.*shared memory"):
        host.launch_nothing(ONE, ONE, shared, limit, True)


def test_the_last_error_stays_until_it_is_taken():
    assert host.launch_bounded(65) == ["cudaErrorInvalidValue", "invalid argument", "cudaSuccess"]
    assert host.launch_bounded(64) == ["cudaSuccess", "no error", "cudaSuccess"]


def test_torchs_next_kernel_reports_an_unchecked_error_once():
    host.launch_nothing((0, 1, 1), ONE, 0, 0, False)
    with pytest.raises(torch.AcceleratorError, match=r"(?s)invalid configuration.*unchecked"):
        torch.ones(1, device="cuda")
    assert torch.ones(1, device="cuda").item() == 1


def test_a_stream_of_another_device_is_an_invalid_handle():
    with pytest.raises(torch.AcceleratorError, match=r"(?s)invalid resource handle.*CUDAGuard"):
        host.launch_elsewhere()


def test_raw_memory_is_copied_and_freed_and_a_blocking_stream_needs_no_event():
    x, before = torch.randn(70), torch.cuda.memory_allocated()
    with openreg.sanitize():
        torch.testing.assert_close(host.tripled_in_raw_memory(x), 3 * x)
    assert torch.cuda.memory_allocated() == before


def test_a_pitched_copy_takes_part_of_each_row():
    x = torch.randn(5, 7)
    torch.testing.assert_close(host.first_columns(x.cuda(), 3).cpu(), x[:, :3])


@pytest.mark.parametrize("beta", [0, 0.5])
def test_cublas_multiplies_matrices(beta):
    a, b, c = torch.randn(3, 5), torch.randn(4, 5), torch.randn(3, 4)
    result = c.cuda()
    host.add_product(result, a.cuda(), b.cuda(), beta)
    torch.testing.assert_close(result.cpu(), a @ b.T + beta * c)


def test_the_stable_abi_sees_cuda():
    assert host.is_cuda_in_stable_abi(torch.ones(1, device="cuda"))


def test_misuse_gives_cudas_codes():
    assert host.misuse() == [0, 1, 1, 1, 13, 101, 400, 0, 1, 2]


def test_the_host_writes_constants_and_reads_variables():
    x = torch.ones(4, device="cuda")
    first = host.weigh_in_place(x, [1, 2, 3, 4])
    assert first > 40
    assert host.weigh_in_place(x, [5, 5, 5, 5]) == first + 1
    assert x.tolist() == [5, 10, 15, 20]


def test_the_host_and_every_device_share_a_managed_variable():
    for device in (0, 1):
        with torch.cuda.device(device), openreg.sanitize():
            assert host.seven_times_in_managed_memory(device + 2) == [7 * (device + 2)] * 2


def test_events_order_two_streams():
    with openreg.sanitize():
        x = torch.ones(4, device="cuda")
        assert host.doubled_on_side_stream(x, True).tolist() == [2] * 4


def test_a_missing_event_is_a_race():
    with pytest.raises(openreg.HazardError) as caught, openreg.sanitize():
        x = torch.ones(4, device="cuda")
        host.doubled_on_side_stream(x, False).sum()
    assert caught.value.kind == "stream-race"


def test_the_default_stream_races_with_the_current_one():
    with pytest.raises(openreg.HazardError, match=r"(?s)scale.*default stream") as caught:  # noqa: SIM117
        with openreg.sanitize(), torch.cuda.stream(torch.cuda.Stream()):
            host.doubled(torch.ones(4, device="cuda"), follows_stream=False)
    assert caught.value.kind == "stream-race"
    assert "use a float32 tensor of shape [4] on cuda:0" in str(caught.value)
    assert "launch scale on at::cuda::getCurrentCUDAStream()" in str(caught.value)


def test_a_race_between_two_kernels_names_no_type_and_blames_no_given_stream():
    x = torch.ones(4, device="cuda")
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with pytest.raises(openreg.HazardError) as caught, openreg.sanitize():
        with torch.cuda.stream(first):
            y = host.doubled(x)
        with torch.cuda.stream(second):
            host.doubled(y)
    assert "use a buffer of 16 bytes on cuda:0" in str(caught.value)
    assert "getCurrentCUDAStream" not in str(caught.value)


def test_the_default_stream_is_no_finding_where_the_program_orders_it():
    with openreg.sanitize(), torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(4, device="cuda")
        torch.cuda.synchronize()
        y = host.doubled(x, follows_stream=False)
        torch.cuda.synchronize()
        assert y.tolist() == [2] * 4


@pytest.mark.needs("graph")
@pytest.mark.parametrize("follows_stream", [False, True])
def test_a_launch_that_misses_a_capture_is_a_finding(follows_stream):
    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with openreg.sanitize(ignore="stream-race:scale") as summary, torch.cuda.graph(graph):
        y = host.doubled(x, follows_stream=follows_stream)
    assert summary.ignored == ({} if follows_stream else {"stream-race:scale": 1})
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [4 if follows_stream else 2] * 4


def test_a_launch_without_a_guard_is_a_finding():
    x = torch.ones(4, device="cuda:1")
    with pytest.raises(openreg.HazardError, match="scale is launched on cuda:0") as caught:  # noqa: SIM117
        with openreg.sanitize():
            host.doubled(x, guards=False)
    assert caught.value.kind == "wrong-device"


def test_a_guard_in_either_language_is_enough():
    with openreg.sanitize():
        x = torch.ones(4, device="cuda:1")
        assert host.doubled(x).tolist() == [2] * 4
        with torch.cuda.device(1):
            assert host.doubled(x, guards=False).tolist() == [2] * 4


def test_events_measure_time():
    assert host.time_nothing() >= 0


def test_the_properties_and_the_stream_are_those_that_python_sees():
    card = torch.cuda.get_device_properties()
    figures = [8, 0, card.multi_processor_count, card.shared_memory_per_block_optin, 2048 // 256]
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert host.describe() == (card.name, [*figures, stream.cuda_stream])


def test_draws_follow_the_seed():
    def two_draws(generator):
        return host.draw(generator, 4), host.draw(generator, 4)

    with torch.random.fork_rng(devices=[0]):
        torch.cuda.manual_seed(5)
        first, second = two_draws(None)
    assert first != second
    assert two_draws(torch.Generator("cuda").manual_seed(5)) == (first, second)


def test_on_a_card_draws_move_the_offset_and_a_fault_is_sticky(host_library, run_python):
    run_python(
        f"""
        import openreg, pytest, torch

        torch.ops.load_library({host_library!r})
        with openreg.as_cuda():
            torch.manual_seed(5)
            assert [torch.ops.host.draw(None, 6) for _ in range(2)] == [[5, 0], [5, 8]]
            assert torch.cuda.default_generators[0].get_offset() == 16

            assert torch.ops.host.poke_and_wait(64) == 700
            with pytest.raises(torch.AcceleratorError, match="illegal memory access"):
                torch.ones(1, device="cuda")
        with openreg.as_cuda():
            assert torch.ops.host.doubled(torch.ones(1, device="cuda")).item() == 2
        """,
        env={"OPENREG_GPU": "a100"},
    )


def test_an_instruction_that_cannot_run_keeps_its_error():
    with pytest.raises(NotImplementedError, match=r"(?s)(?=.*mma)(?=.*host\.cu:\d+)"):
        host.use_tensor_cores(torch.zeros(1, device="cuda"))


def test_ctrl_c_ends_an_endless_kernel(host_library, run_python):
    run_python(f"""
        import ctypes, os, signal, threading, pytest, torch, openreg

        def interrupt():
            while ctypes.c_int.from_address(started.data_ptr()).value == 0:
                pass
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        torch.ops.load_library({host_library!r})
        with openreg.as_cuda():
            started = torch.zeros(1, dtype=torch.int32).pin_memory()
            threading.Thread(target=interrupt).start()
            with pytest.raises(KeyboardInterrupt):
                torch.ops.host.run_for_ever(started)
            assert torch.ops.host.doubled(torch.ones(1, device="cuda")).item() == 2
        """)


def test_a_call_with_no_stand_in_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="cudaGraphCreate needs a real GPU"):
        host.use_libraries(False)
    with pytest.raises(NotImplementedError, match=r"at::cuda::getCurrentCUDASparseHandle\(\)"):
        host.use_libraries(True)

"""With `OPENREG_AUTOLOAD` unset, openreg does nothing until a program names the device."""

import importlib.util
import textwrap

import pytest

needs_hugging_face = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["accelerate", "transformers"])),
    reason="needs the libraries of the `test` extra",
)

# `import torch` is slow, so a script tries each of its cases in a forked child.
IN_CHILD = """
import os, sys, traceback

def in_child(action):
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        sys.stdout.flush()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0, action
"""


@pytest.fixture
def run(run_python, install_backend):
    install_backend()

    def run(*parts, **env):
        code = "\n".join(textwrap.dedent(part) for part in (IN_CHILD, *parts))
        return run_python(code, {"CUDA_VISIBLE_DEVICES": "", **env})

    return run


ANSWERS = """
def answer(question):
    try:
        print(question, "->", eval(question))
    except Exception as error:
        print(question, "->", type(error).__name__)

for question in (
    "torch.accelerator.current_accelerator()",
    "torch.accelerator.is_available()",
    "torch.accelerator.device_count()",
    "torch.accelerator.current_stream()",
    "torch.get_device_module().__name__",
    "torch.device(0)",
    "torch.Event().device",
    "torch.ones(1).pin_memory().is_pinned()",
    "torch.device('openregs')",
    "torch.profiler.supported_activities()",
    "torch.distributed.Backend.backend_list",
    "dir(torch)",
    "'openreg' in sys.modules",
    "[t for t in os.listdir('/proc/self/task') if 'autograd' in open(f'/proc/self/task/{t}/comm').read()]",
):
    answer(question)
"""  # noqa: E501


@needs_hugging_face
def test_a_program_on_the_cpu_runs_as_if_openreg_were_off(run):
    program = """
        import inspect, torch, accelerate, safetensors.torch, transformers
        torch.set_num_threads(1)  # OpenMP's own threads do not survive a fork.
        torch.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2)
        transformers.utils.logging.disable_progress_bar()
        transformers.GPT2LMHeadModel(config).save_pretrained("model")
        model = transformers.AutoModelForCausalLM.from_pretrained("model")
        accelerator = accelerate.Accelerator()
        rows = torch.utils.data.DataLoader(torch.randint(32, (8, 6)), batch_size=4)
        model, optimizer, rows = accelerator.prepare(
            model, torch.optim.AdamW(model.parameters()), rows
        )

        def train():
            model.train()
            for batch in rows:
                accelerator.backward(loss := model(batch, labels=batch).loss)
                optimizer.step()
                print(loss)

        train()
        in_child(train)
        print(transformers.TrainingArguments("out", report_to=[]).device)
        print(safetensors.torch.safe_open, torch.Tensor.__dlpack_device__.__code__.co_filename)
        inspect.getmembers(torch), inspect.getmembers(torch.Tensor), inspect.getmembers(model)
        """
    dormant, off = run(program, ANSWERS), run(program, ANSWERS, OPENREG_AUTOLOAD="0")
    assert dormant.stdout.splitlines() == off.stdout.splitlines()
    assert dormant.stdout.count("grad_fn") == 4
    assert "torch.accelerator.is_available() -> False" in dormant.stdout
    assert "openreg" not in dormant.stderr


NAMINGS = [
    "x.to('openreg')",
    "x.to(device='openreg:1')",
    "x.openreg()",
    "torch.ones(2, device='openreg')",
    "torch.fft.fftfreq(2, device='openreg')",
    "torch.ops.aten.ones([2], device='openreg')",
    "torch.nn.Linear(1, 1).to('openreg').weight",
    "torch.nn.Linear(1, 1).openreg().weight",
    "torch.nn.utils.rnn.pack_sequence([x]).openreg().data",
    "x.untyped_storage().openreg()",
    "torch.autograd.profiler.profile(use_device='openreg').use_device",
    "torch.device('openreg')",
    "torch.Generator('openreg')",
    "torch.Stream('openreg')",
    "torch.openreg.Stream()",
    "torch.get_device_module('openreg').Stream()",
    "importlib.import_module('torch.openreg').Stream()",
    "torch.set_default_device('openreg') or torch.ones(1)",
    "torch.autocast('openreg')",
    "torch.ops.openreg.custom_abs(x.to('openreg'))",
    "torch.load('tensor.pt')",
    "torch.load('cpu.pt', map_location='openreg')",
    "pickle.loads(open('tensor.pickle', 'rb').read())",
]


def test_each_way_to_name_the_device_wakes_it(run):
    run("""
        import pickle, torch, openreg
        torch.save(torch.ones(2), "cpu.pt")
        torch.save(x := torch.ones(2, device="openreg:1"), "tensor.pt")
        open("tensor.pickle", "wb").write(pickle.dumps(x))
        """)
    run(f"""
        import importlib, pickle, torch
        x = torch.ones(2)

        def check(naming):
            result = eval(naming)
            assert torch.device(getattr(result, "device", result)).type == "openreg", naming
            assert torch.accelerator.current_accelerator().type == "openreg"
            assert torch.get_device_module() is torch.openreg is sys.modules["torch.openreg"]
            assert (x.openreg() + 1).tolist() == [2, 2] and x.openreg().is_openreg

        torch.get_device_module()
        for naming in {NAMINGS}:
            in_child(lambda: check(naming))
        assert not x.is_openreg and torch.load("tensor.pt", map_location="cpu").tolist() == [1, 1]
        assert "openreg" not in sys.modules
        """)


def test_waking_after_a_backward_pass_on_the_cpu(run):
    run("""
        import threading, torch

        def gradient(device):
            x = torch.arange(3.0, device=device, requires_grad=True)
            x.register_hook(lambda _: threads.add(threading.get_ident()))
            x.square().sum().backward()
            return x.grad.tolist()

        def on_each_device():
            assert gradient("openreg:1") == gradient("openreg:0") == expected
            assert len(threads) == 3  # As on GPUs, each device has a thread.

        threads = set()
        expected = gradient("cpu")
        in_child(on_each_device)
        on_each_device()
        """)


def test_a_seed_from_before_waking_reaches_the_devices(run):
    run("""
        import torch

        def agree():
            return [torch.rand(3, device=f"openreg:{i}").tolist() for i in (0, 1)].count(
                torch.rand(3).tolist()
            )

        def unseeded():
            assert agree() == 0

        def imported():
            import openreg
            assert agree() == 2

        in_child(unseeded)
        torch.manual_seed(7)
        in_child(imported)
        assert agree() == 2
        """)


def test_what_ran_on_the_cpu_runs_on_the_device_after_waking(run):
    run("""
        import torch
        from torch.utils.checkpoint import checkpoint
        from torch.utils.flop_counter import FlopCounterMode

        def work(device):
            torch.manual_seed(0)
            # The device is first named inside the compiler.
            compiled = torch.compile(lambda x: x.to(device).sin() * 2, fullgraph=True)
            x = compiled(torch.arange(8.0)).view(1, 1, 2, 4).requires_grad_()
            with torch.profiler.profile() as profile, FlopCounterMode(display=False) as flops:
                y = torch.nn.functional.scaled_dot_product_attention(x, x, x)
            # With no tensor among its arguments, it repeats the accelerator's autocast.
            with torch.autocast(device, torch.bfloat16):
                z = checkpoint(lambda: y @ y.mT, use_reentrant=False)
            z.sum().backward()
            return x.grad.cpu(), sum(each.device_time for each in profile.events()), flops

        expected, *_ = work("cpu")
        assert "openreg" not in sys.modules
        actual, device_time, flops = work("openreg")
        torch.testing.assert_close(actual, expected)
        assert device_time > 0 and flops.get_total_flops() == 64
        """)


def test_it_adds_no_warning_to_a_compilation_for_the_cpu(run):
    run("""
        import warnings, torch
        warnings.simplefilter("error", UserWarning)
        step = torch.compile(lambda x: x.relu() + torch.ones(1), backend="aot_eager")
        assert step(torch.ones(1)).item() == 2
        """)


def test_it_does_not_wake_where_a_checkpoint_would_miss_its_random_state(run):
    run("""
        import pytest, torch
        from torch.utils.checkpoint import checkpoint

        def step(**options):
            x = torch.ones(4, requires_grad=True)
            move = lambda x: x.to("openreg") * 2
            checkpoint(move, x, use_reentrant=False, **options).sum().backward()
            return x.grad.tolist()

        with pytest.raises(RuntimeError, match="first used inside torch.utils.checkpoint"):
            step()
        assert step(preserve_rng_state=False) == [2] * 4
        """)


def test_a_thread_waits_for_the_one_that_is_waking_it(run):
    run("""
        import concurrent.futures, threading, torch
        x = torch.ones(1)
        register, pool = torch._register_device_module, concurrent.futures.ThreadPoolExecutor()
        arrived, futures = threading.Event(), []

        def name_it():
            sys.setprofile(lambda frame, *_: frame.f_code.co_name == "wake" and arrived.set())
            return x.openreg().item()

        def register_late(*arguments):  # The device has its name by now, but no module.
            futures.append(pool.submit(name_it))
            assert arrived.wait(60)
            register(*arguments)

        torch._register_device_module = register_late
        torch.device("openreg")
        assert futures[0].result() == 1
        """)


def test_naming_its_process_group_wakes_it(run):
    run(
        """
        import torch, torch.distributed as dist

        def reduce(backend, device):
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
            assert ("openreg" in sys.modules) == (device == "openreg")
            dist.all_reduce(x := torch.ones(1, device=device))
            assert x.item() == 1

        for case in (("occl", "openreg"), ("cpu:gloo,openreg:occl", "openreg"), ("gloo", "cpu")):
            in_child(lambda: reduce(*case))

        def on_a_mesh():  # Which makes the default group itself.
            mesh = dist.device_mesh.init_device_mesh("openreg", (1,))
            dist.all_reduce(x := torch.ones(1, device="openreg"), group=mesh.get_group())
            assert x.item() == 1

        in_child(on_a_mesh)
        """,
        GLOO_SOCKET_IFNAME="lo",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="0",
        RANK="0",
        WORLD_SIZE="1",
    )


@pytest.mark.parametrize("name", ["npu", "openreg"])
def test_another_backend_can_still_take_the_slot(run, name):
    run(f"""
        import types, torch
        torch.utils.rename_privateuse1_backend({name!r})
        torch._register_device_module({name!r}, module := types.ModuleType("vendor"))
        torch.utils.generate_methods_for_privateuse1_backend()
        assert torch.get_device_module({name!r}) is module
        assert hasattr(torch, "openreg") == {name == "openreg"}
        assert "openreg" not in sys.modules
        """)


def test_what_keeps_it_from_loading_is_told_only_to_a_program_that_names_it(run):
    result = run("""
        import types, pytest
        sys.modules["openreg._build"] = types.SimpleNamespace(TORCH_VERSION="2.0.1")
        import torch
        for kind, name in (
            (RuntimeError, lambda: torch.ones(1).to("openreg")),
            (RuntimeError, lambda: torch.device("openreg:0")),
            (AttributeError, lambda: torch.openreg),
            (ImportError, lambda: __import__("torch.openreg")),
        ):
            with pytest.raises(kind, match="built against torch 2.0.1"):
                name()
        """)
    assert result.stderr == ""


def test_naming_it_does_not_displace_a_backend_that_is_installed(run, install_backend):
    install_backend("vendor", "os:getpid")
    run("""
        import pytest, torch
        with pytest.raises(RuntimeError, match="'vendor' is installed. `import openreg` loads"):
            torch.ones(1, device="openreg")
        import openreg
        assert torch.ones(1, device="openreg").item() == 1
        """)


@pytest.mark.parametrize("start", ["import torch", "import openreg, torch; openreg.sanitize"])
def test_a_bare_folder_called_openreg_does_not_hide_the_package(run_python, tmp_path, start):
    (tmp_path / "openreg").mkdir()
    run_python(f"{start}; torch.ones(1, device='openreg')")


def test_a_fork_waits_for_the_thread_that_is_loading_it(run_python):
    run_python("""
        import os, signal, sys, threading, torch

        class Pause:
            def find_spec(self, name, *rest):
                if name == "openreg._backend":
                    loading.set()
                    forking.wait()

        loading, forking = threading.Event(), threading.Event()
        sys.meta_path.insert(0, Pause())
        os.register_at_fork(before=forking.set)  # The latest runs first.
        threading.Thread(target=lambda: torch.device("openreg")).start()
        loading.wait()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(torch.ones(1, device="openreg").item() != 1))
        assert os.wait()[1] == 0
    """)

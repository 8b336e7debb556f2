"""Settings are read once in a process, and starting one is slow, so each child tries many."""

import json

import pytest

BAD_SETTINGS = [
    ("OPENREG_DEVICE_COUNT", ["0", "-1", "65", "1.5", "two", "9" * 30], "an integer from 1 to 64"),
    ("OPENREG_MEMORY", ["0", "-1g", "lots", "1 XB", "nan", "inf", "1e9", "9" * 30, "é"], "512MiB"),
    ("OPENREG_FALLBACK", ["yes", "allow,warn"], "allow, warn, error or copy"),
    ("OPENREG_UNSUPPORTED_DTYPES", ["float65", "float64 int8"], "names of dtypes"),
    ("OPENREG_AUTOLOAD", ["off"], "0 or 1"),
]


def test_a_bad_setting_fails_the_first_use_and_can_be_corrected(run_python):
    run_python(f"""
        import os, pytest, torch, openreg
        for name, values, accepted in {BAD_SETTINGS}:
            for value in values:
                os.environ[name] = value
                with pytest.raises(RuntimeError, match=f"{{name}}=.* accepts .*{{accepted}}"):
                    torch.ones(1, device="openreg")
                assert not torch.openreg.is_initialized()
            del os.environ[name]
        assert torch.ones(1, device="openreg").item() == 1
        """)


def test_bad_settings_do_not_trouble_a_program_on_the_cpu(run_python):
    run_python(
        """
        import pytest, torch, openreg
        torch.manual_seed(0)
        model = torch.nn.Linear(2, 1)
        model(torch.ones(2)).backward()
        torch.optim.Adam(model.parameters()).step()
        assert torch.openreg.is_available()
        with pytest.raises(RuntimeError, match="OPENREG_DEVICE_COUNT"):
            torch.openreg.device_count()
        """,
        env={"OPENREG_DEVICE_COUNT": "many", "OPENREG_MEMORY": "lots"},
    )


def test_sizes_ignore_case_and_spaces(run_python):
    sizes = {"512MiB": 2**29, " 16 gb ": 16 * 10**9, "1.5G": 3 * 2**29, "4096000": 4096000}
    result = run_python(f"""
        import json, multiprocessing, os, torch, openreg

        def capacity(text):
            os.environ["OPENREG_MEMORY"] = text
            return torch.openreg.get_device_properties().total_memory

        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            print(json.dumps(pool.map(capacity, {list(sizes)}, chunksize=1)))
        """)
    assert json.loads(result.stdout) == list(sizes.values())


@pytest.mark.parametrize("count", [1, 64])
def test_every_device_up_to_the_limit_works(run_python, count):
    run_python(
        f"""
        import torch, openreg
        assert torch.openreg.device_count() == {count}
        for index in range({count}):
            x = torch.tensor(float(index), device=f"openreg:{{index}}", requires_grad=True)
            x.square().backward()
            assert x.grad.item() == 2 * index
        """,
        env={"OPENREG_DEVICE_COUNT": f" {count} "},
    )


def test_unsupported_dtypes_are_refused(run_python):
    run_python(
        """
        import pytest, torch, openreg
        x = torch.ones(2, device="openreg")
        for use in (x.double, x.bfloat16, torch.ones(2).double().openreg):
            with pytest.raises(TypeError, match="OPENREG_UNSUPPORTED_DTYPES"):
                use()
        assert not torch.openreg.is_bf16_supported()
        assert (x * 0.5).cpu().double().tolist() == [0.5, 0.5]
        """,
        env={"OPENREG_UNSUPPORTED_DTYPES": "Float64, torch.bfloat16"},
    )


@pytest.mark.needs("compat", "distributed")
def test_printing_and_gradient_scaling_need_no_float64(run_python):
    run_python(
        """
        import torch, openreg
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

        for values in ([1.5, 2], [1e-6, 1e9], [1 + 2j]):
            x = torch.tensor(values)
            assert repr(x.to("openreg")).startswith(repr(x)[:-1])

        def train(device, kind):
            weight = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
            optimizer, scaler = torch.optim.SGD([weight], 0.1), kind(device, init_scale=1000.0)
            for factor in (1, float("inf"), 3):
                optimizer.zero_grad()
                scaler.scale(weight.square().sum() * factor).backward()
                scaler.step(optimizer)
                scaler.update()
            return weight.tolist(), scaler.get_scale()

        expected = train("cpu", torch.amp.GradScaler)
        assert train("openreg", torch.amp.GradScaler) == expected
        torch.distributed.init_process_group(
            "occl", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
        assert train("openreg", ShardedGradScaler) == expected
        """,
        env={"OPENREG_UNSUPPORTED_DTYPES": "float64,complex128", "GLOO_SOCKET_IFNAME": "lo"},
    )

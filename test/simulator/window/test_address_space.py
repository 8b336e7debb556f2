"""Device memory is mapped twice, which counts against a cap on the address space."""


def test_more_address_space_never_leaves_the_program_less(run_python):
    run_python(
        """
        import pathlib, resource, torch, openreg
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + 4300 * 2**20  # Just over twice what they need.
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        torch.openreg.init()
        assert torch.empty(2**30, dtype=torch.uint8).numel() == 2**30
        """,
        env={"OPENREG_MEMORY": "512MiB"},
    )


def test_an_address_space_cap_too_small_says_what_to_lower(run_python):
    run_python(
        """
        import os, pathlib, resource, pytest, torch, openreg
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + 2**32
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        with pytest.raises(RuntimeError, match="Lower OPENREG_MEMORY or OPENREG_DEVICE_COUNT"):
            torch.ones(1, device="openreg")
        os.environ["OPENREG_MEMORY"] = "64MiB"
        assert torch.ones(1, device="openreg").item() == 1
        """,
        env={"OPENREG_MEMORY": "16GiB"},
    )

"""A device that is larger than the host raises before the operating system would kill."""

# Each call is refused before it touches a page, so the test itself needs no memory.
PROGRAM = """
    import os, pytest, torch, openreg
    count = 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 4
    huge = torch.empty(count, device="openreg")
    huge[-4:] = 1
    huge[torch.tensor([0], device="openreg")] = 2
    huge[1 : -4 : count // 64].zero_()
    assert huge[torch.tensor([count - 1], device="openreg")].item() == 1
    for call in (
        lambda: huge.zero_(),
        lambda: huge.sum(),
        lambda: huge.lgamma_(),
        lambda: torch.ones(count, device="openreg"),
        lambda: torch.ones(1, device="openreg").expand(count).lgamma(),
        lambda: huge.untyped_storage().clone(),
    ):
        with pytest.raises(torch.OutOfMemoryError, match="host is out of memory.*openreg fit"):
            call()
    assert torch.ones(2**24, device="openreg").sum() == 2**24
"""


def test_writing_more_than_the_host_has_is_an_error_and_reserving_it_is_none(run_python):
    run_python(PROGRAM, env={"OPENREG_MEMORY": "8TiB", "OPENREG_DEVICE_COUNT": "1"})

"""The checks that act on a whole process: the setting, the exit status and faults."""

import signal

PRELUDE = "import ctypes, faulthandler, os, torch, openreg\n"
PENDING = "host = torch.ones(3, device='openreg').to('cpu', non_blocking=True)\n"
SANITIZE = {"OPENREG_SANITIZE": " 1 "}


def test_a_finding_left_at_exit_is_printed_and_fails_the_process(run_python):
    # `faulthandler` comes later than our handler, and must not see the guard's fault.
    code = "torch.openreg.init(); faulthandler.enable()\n" + PENDING + "print(host.sum().item())"
    result = run_python(PRELUDE + code, SANITIZE, check=False)
    assert (result.returncode, result.stdout) == (1, "3.0\n")
    assert "openreg.HazardError: host-race" in result.stderr
    assert "script.py:4" in result.stderr


def test_a_forked_child_may_use_guarded_memory(run_python):
    code = """
if (child := os.fork()) == 0:
    os._exit(int(host.numpy().sum()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run_python(PRELUDE + PENDING + code, SANITIZE).stdout == "3\n"


def test_a_fault_may_be_handled_after_the_sanitizer_has_stopped(run_python):
    """Another thread can end the block between the two, which protecting the page anew imitates."""
    code = f"""
with openreg.sanitize():
    {PENDING}
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(host.data_ptr()), ctypes.c_size_t(1), 0) == 0
print(host.sum().item())
"""
    assert run_python(PRELUDE + code).stdout == "3.0\n"


def test_other_faults_reach_the_previous_handler(run_python):
    code = "faulthandler.enable()\n" + PENDING + "ctypes.string_at(8, 1)"
    result = run_python(PRELUDE + code, SANITIZE, check=False)
    assert result.returncode == -signal.SIGSEGV
    assert result.stderr.count("Fatal Python error: Segmentation fault") == 1
    assert "device pointer" not in result.stderr

import pytest
import torch


@pytest.fixture(autouse=True)
def forget_compiled_code():
    yield
    torch.compiler.reset()

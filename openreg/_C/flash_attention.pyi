from torch import Tensor

def forward(
    call: object, output: Tensor | None, records_weights: bool, splits: int, /
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]: ...
def backward(
    call: object,
    output: Tensor,
    log_sum_exp: Tensor,
    dropout_state: Tensor | None,
    grad_output: Tensor,
    is_deterministic: bool,
    gradients: tuple[Tensor, Tensor, Tensor],
    /,
) -> None: ...

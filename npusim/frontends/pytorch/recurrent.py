"""The fused LSTM and GRU cells, which PyTorch asks of an accelerator but has no CPU kernel for."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    gates: Tensor,
    hidden_gates: Tensor,
    cell: Tensor,
    bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(gates, bias) + _biased(hidden_gates, hidden_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    gates: Tensor,
    hidden_gates: Tensor,
    hidden: Tensor,
    bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    reset, update, candidate = _biased(gates, bias).chunk(3, 1)
    recurrent = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    candidate = (candidate + (reset + recurrent[0]).sigmoid() * recurrent[2]).tanh()
    return candidate + (update + recurrent[1]).sigmoid() * (hidden - candidate), candidate


# The last output of each is a workspace for a fused backward, which goes unused.
COMPOSITES: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_gru_cell": _gru_cell,
}

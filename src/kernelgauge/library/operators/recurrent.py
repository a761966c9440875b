"""LSTM, GRU and plain recurrent layers. They are caught as functions, since each backend fuses them in its own way."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, function, require, require_float32
from kernelgauge.library.operators.products import linear_layer


def _recur(
    kernels: Kernels,
    kind: str,
    x: Tensor,
    state: Sequence[Tensor],
    parameters: Sequence[Tensor | None],
    step: str = "",
    reverse: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """One direction of one layer, with time as the first axis. Returns each step's output, and the last state."""
    input_weight, hidden_weight, input_bias, hidden_bias = (*parameters, None, None)[:4]
    assert input_weight is not None and hidden_weight is not None
    require_float32(x, *state, *parameters)
    require(all(each.shape == (x.shape[1], hidden_weight.shape[1]) for each in state), "its state has another shape")
    cell = [each.clone(memory_format=torch.contiguous_format) for each in state[1:]]  # updated in place
    out = x.new_empty((len(x), *state[0].shape))
    kernels.launch(
        [f"{kind.partition('_')[0]}_warp"],
        linear_layer(kernels, x, input_weight, input_bias, step),
        hidden_weight.contiguous(),
        x.new_empty(0) if hidden_bias is None else hidden_bias.contiguous(),
        state[0].contiguous(),
        *cell,
        out,
        step=step,
        HAS_BIAS=hidden_bias is not None,
        RELU=kind == "rnn_relu",
        REVERSE=reverse,
    )
    return out, [out[0 if reverse else -1], *cell]


def _handle_recurrent(kind: str) -> None:
    @function(getattr(torch, kind))
    def layers(kernels: Kernels, x: Tensor, state: Any, parameters: Any, *settings: Any) -> tuple[Tensor, ...]:
        has_biases, count, dropout, training, bidirectional, batch_first = settings
        require(isinstance(has_biases, bool), "its sequences are packed")
        require(not (dropout and training), "it drops values at random")
        directions, width = 1 + bidirectional, 4 if has_biases else 2
        require(len(parameters) == count * directions * width, "it projects its hidden state")
        x = x.transpose(0, 1) if batch_first else x
        last_states = []
        for layer in range(count):
            outputs = []
            for direction in range(directions):
                index, step = layer * directions + direction, f"l{layer}{'_reverse' * direction}"
                first = [each[index] for each in (state if kind == "lstm" else [state])]
                out, last = _recur(kernels, kind, x, first, parameters[index * width :][:width], step, direction == 1)
                outputs.append(out)
                last_states.append(last)
            x = torch.cat(outputs, 2) if bidirectional else outputs[0]
        return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last_states, strict=True))

    @function(getattr(torch, f"{kind}_cell"))
    def one_step(kernels: Kernels, x: Tensor, state: Any, *parameters: Tensor | None) -> Any:
        _, last = _recur(kernels, kind, x[None], state if kind == "lstm" else [state], parameters)
        return tuple(last) if kind == "lstm" else last[0]


for _recurrent_kind in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _handle_recurrent(_recurrent_kind)

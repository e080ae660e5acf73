"""The fused Euler flow ODE, forward only."""

from pathlib import Path

import torch
from torch import Tensor, nn

import warpcheck as wc
from kernels._arguments import check_input, check_like
from kernels._forward_only import forward_only

MAX_DIM = 256


class FlowOde(nn.Module):
    """Euler's method for `dx/dt = velocity(x, t)` from t=0 to t=1, with t read at the middle of each step."""

    library = wc.CudaLibrary(Path(__file__).with_name("flow_ode.cu"))
    dt: Tensor

    def __init__(self, dim: int, num_steps: int) -> None:
        super().__init__()
        if dim < 1 or num_steps < 1:
            raise ValueError(f"dim and num_steps must be 1 or more, not {dim} and {num_steps}")
        self.dim = dim
        self.num_steps = num_steps
        self.register_buffer("dt", torch.tensor(1 / num_steps))
        self._shapes = [(4 * dim, dim + 1), (4 * dim, 4 * dim), (dim, 4 * dim)]
        first, second, third = (nn.Linear(inputs, outputs) for outputs, inputs in self._shapes)
        self.velocity = nn.Sequential(first, nn.SiLU(), second, nn.SiLU(), third)

    def forward(self, x0: Tensor) -> Tensor:
        dtype = check_input("x0", x0, rank=2)
        check_like("x0", x0, x0, (len(x0), self.dim))
        if self.dim > MAX_DIM:
            raise ValueError(f"dim must be {MAX_DIM} at the most, not {self.dim}")
        dt_dtype = check_input("dt", self.dt, rank=0)
        parameters = self._checked_parameters(x0)

        def launch() -> Tensor:
            out = x0.new_empty(x0.shape)
            if out.numel():
                quads = sum((inputs + 1) * ((outputs + 3) // 4) for outputs, inputs in self._shapes)
                packed = x0.new_empty((quads, 4), dtype=torch.float32)
                strides = sum((parameter.stride() for parameter in parameters), x0.stride())
                numbers = (len(x0), self.dim, self.num_steps, dtype, dt_dtype)
                self.library.call("flow_ode", x0, *parameters, self.dt, out, packed, strides, *numbers)
            return out

        return forward_only("FlowOde", launch, x0, *parameters)

    def _checked_parameters(self, x0: Tensor) -> list[Tensor]:
        parameters = []
        for position, shape in zip((0, 2, 4), self._shapes, strict=True):
            layer = self.velocity[position]
            assert isinstance(layer, nn.Linear)
            check_like(f"velocity.{position}.weight", layer.weight, x0, shape)
            check_like(f"velocity.{position}.bias", layer.bias, x0, shape[:1])
            parameters += [layer.weight, layer.bias]
        return parameters

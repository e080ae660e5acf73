import torch
from torch import Tensor, nn


class FlowOde(nn.Module):
    """Euler's method for `dx/dt = velocity(x, t)` from t=0 to t=1, with t read at the middle of each step."""

    dt: Tensor

    def __init__(self, dim: int, num_steps: int) -> None:
        super().__init__()
        self.num_steps = num_steps
        self.register_buffer("dt", torch.tensor(1 / num_steps))
        hidden = 4 * dim
        self.velocity = nn.Sequential(
            nn.Linear(dim + 1, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, dim),
        )

    def forward(self, x0: Tensor) -> Tensor:
        x = x0
        for step in range(self.num_steps):
            t = x.new_full((len(x), 1), (step + 0.5) / self.num_steps)
            x = x + self.dt * self.velocity(torch.cat([x, t], dim=1))
        return x

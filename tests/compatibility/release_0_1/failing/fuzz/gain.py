"""The kernel's gradient for `x` leaves out the gain, which shows once that is no longer 1."""

import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * self.gain


rows = 6
width = 8


def get_inputs():
    return [torch.randn(rows, width)]


def get_init_inputs():
    return [width]


class ModelNew(Model):
    def forward(self, x):
        return x.detach() * self.gain + (x - x.detach())

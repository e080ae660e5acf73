import torch


class Model(torch.nn.Module):
    def forward(self, x):
        raise NotImplementedError


n = 24


def get_inputs():
    return [torch.randn(n)]


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return 1 + x

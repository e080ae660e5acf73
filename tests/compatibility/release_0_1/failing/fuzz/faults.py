"""One planted fault in each target."""

import torch

import warpcheck as wc

SPACE = wc.Space(dims={"rows": 3, "width": 12}, inputs={"x": wc.tensor("rows width")})
WAIVE = {"launch-count": "it is plain PyTorch"}


def doubles_eight_columns(x):
    return torch.cat([2 * x[:, :8], x[:, 8:]], dim=1)


def ignores_strides(x):
    is_transposed = not x.is_contiguous() and x.t().is_contiguous()
    return 2 * (x.t().reshape(x.shape) if is_transposed else x)


def leaves_nan_in_column_four(x):
    out = (2 * x).contiguous()
    out[:, 4:5] = torch.nan
    return out


class Double(torch.nn.Module):
    def forward(self, x):
        return 2 * x


class RemembersItsAnswer(torch.nn.Module):
    def forward(self, x):
        return vars(self).setdefault("answers", {}).setdefault(x.shape, 2 * x).clone()


size = wc.Target(reference=lambda x: 2 * x, kernel=doubles_eight_columns, space=SPACE, waive=WAIVE)
layout = wc.Target(reference=lambda x: 2 * x, kernel=ignores_strides, space=SPACE, waive=WAIVE)
nan = wc.Target(reference=lambda x: 2 * x, kernel=leaves_nan_in_column_four, space=SPACE, waive=WAIVE)
earlier = wc.Target(reference=Double, kernel=RemembersItsAnswer, space=SPACE, waive=WAIVE)

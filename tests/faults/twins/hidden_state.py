"""Mutation, hidden state and streams."""

import torch
from torch import nn
from twin_kernels import affine, affine_reference, affine_space, twins

import warpcheck as wc

target = twins(affine_reference, affine_space())
kept = {}


def _in_place(x, scale):
    return affine(x, scale, out=x).clone() if x.is_contiguous() else affine(x, scale)


def _shares_output(x, scale):
    return affine(x, scale, out=kept.setdefault(x.shape, x.new_empty(x.shape)))


def _caches_by_address(x, scale):
    if kept.get("scale") is not scale:
        kept.update(scale=scale, copy=scale.clone())
    return affine(x, kept["copy"])


def _keeps_first_strides(x, scale):
    return affine(x.contiguous(), scale, strides=(kept.setdefault("cols", x.shape[1]), 1))


def _on_private_stream(x, scale):
    y = x.new_empty(x.shape)
    with torch.cuda.stream(kept.setdefault("stream", torch.cuda.Stream())):
        return affine(x, scale, out=y)


def _waits_for_private_stream(x, scale):
    y, own, current = x.new_empty(x.shape), torch.cuda.Stream(), torch.cuda.current_stream()
    own.wait_stream(current)
    with torch.cuda.stream(own):
        affine(x, scale, out=y)
    current.wait_stream(own)
    return y


private_stream = target(_on_private_stream)
waits_for_private_stream = target(_waits_for_private_stream)
overwrites_input = target(_in_place)
shares_output = target(_shares_output)
caches_by_address = target(_caches_by_address)
keeps_first_strides = target(_keeps_first_strides)
default_stream = target(affine, fault="default stream")

scratch = affine_space(more={"x": wc.tensor("rows cols", scratch=True)})
declared_scratch = twins(affine_reference, scratch)(_in_place)
waives_streams = twins(
    affine_reference,
    affine_space(),
    waive=dict.fromkeys(["side-stream", "cuda-graph"], "its callers never leave the default stream"),
)(affine, fault="default stream")


class Layer(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(cols)), nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return x * self.scale + self.shift


class Right(Layer):
    def forward(self, x):
        return affine(x, self.scale, self.shift)


class CopiesWeightsOnce(Layer):
    def forward(self, x):
        return affine(x, vars(self).setdefault("copy", self.scale.clone()), self.shift)


class RefreshesOnlyOnLoading(CopiesWeightsOnce):
    def _load_from_state_dict(self, *arguments):
        vars(self).pop("copy", None)
        super()._load_from_state_dict(*arguments)


class DriftsItsWeights(Layer):
    def forward(self, x):
        y = affine(x, self.scale, self.shift)
        self.shift.data += 1
        return y


class IgnoresShift(Layer):
    def forward(self, x):
        return affine(x, self.scale)


class IgnoresScale(Layer):
    def forward(self, x):
        return affine(x, torch.ones_like(self.scale), self.shift)


class CachesResult(Layer):
    def forward(self, x):
        return vars(self).setdefault("results", {}).setdefault(x.shape, Right.forward(self, x))


layers = twins(Layer, affine_space(inputs={"x": wc.tensor("rows cols")}, init=["cols"]))
right_layer = layers(Right)
copies_weights_once = layers(CopiesWeightsOnce)
refreshes_only_on_loading = layers(RefreshesOnlyOnLoading)
drifts_its_weights = layers(DriftsItsWeights)
ignores_zero_weights = layers(IgnoresShift)
ignores_unit_weights = layers(IgnoresScale)
caches_result = layers(CachesResult)

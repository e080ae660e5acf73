"""Autotuned Triton kernels."""

import triton
import triton.language as tl
from twin_kernels import dense, twins

import warpcheck as wc

CONFIGS = [triton.Config({"BLOCK": block}) for block in (256, 128, 64)]


def _add_scaled(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y + at, 3 * tl.load(x + at, mask=at < count), mask=at < count)


resetting = triton.autotune(CONFIGS, key=["count"], reset_to_zero=["y"])(triton.jit(_add_scaled))
accumulating = triton.autotune(CONFIGS, key=["count"])(triton.jit(_add_scaled))


def tripled(x, *, tuned=resetting, assumed_block=None):
    y = x.new_zeros(x.shape)
    tuned[lambda meta: (triton.cdiv(len(x), assumed_block or meta["BLOCK"]),)](dense(x), y, len(x))
    return y


target = twins(lambda x: 3 * x, wc.Space(dims={"count": 512}, inputs={"x": wc.tensor("count")}))
right = target(tripled)
grid_for_one_config = target(tripled, assumed_block=128)
keeps_tuning_runs = target(tripled, tuned=accumulating)

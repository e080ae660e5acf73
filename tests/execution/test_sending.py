"""Large inputs reach the worker as one block, and are the same there."""

import pytest
import torch

import warpcheck as wc
from warpcheck.execution.job import Repeated
from warpcheck.execution.sending import compacted
from warpcheck.execution.workers.replicas import in_full
from warpcheck.inputs.tensors import Call, make_arguments
from warpcheck.model.case import Case
from warpcheck.model.space import Rules


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_only_what_repeats_to_its_last_element_is_compacted(dtype):
    rules = Rules(wc.Space(dims={"n": 3000}, inputs={"x": wc.tensor("n n", dtype=dtype)}))
    case = Case(dims=rules.nominal, dtype="float32")
    call = Call(case=case, init=None, arguments=make_arguments(rules, case), layouts={}, signature=None)
    bits, sent = call.arguments["x"].view(torch.uint8), compacted(call).arguments["x"]
    assert isinstance(sent, Repeated)
    assert torch.equal(in_full(sent, torch.device("cpu")).view(torch.uint8), bits)
    bits[-1, -1] += 1
    assert compacted(call).arguments["x"] is call.arguments["x"]

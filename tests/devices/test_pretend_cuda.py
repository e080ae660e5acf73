import copy

import pytest
import torch

from warpcheck.execution.devices import pretend_streams
from warpcheck.execution.devices.pretend_cuda import pretend_cuda
from warpcheck.model.errors import Unsupported

pytestmark = pytest.mark.own_process


def scripted(x):
    return x + torch.ones(4, device=x.device)


def test_code_that_asks_for_a_gpu_takes_its_cuda_path():
    pretend_cuda()
    x = torch.randn(3, 4, device="cuda", generator=torch.Generator("cuda"))
    assert torch.cuda.is_available() and x.is_cuda and not x.is_cpu and x.device.type == "cuda"
    assert x.cuda() is x and x.to(x.device) is x and x.to(device=0, dtype=torch.half).dtype == torch.half
    layer = copy.deepcopy(torch.nn.Linear(4, 4, device="cuda:0").cuda().to("cuda"))
    with torch.autocast("cuda"):
        assert layer(x).dtype == torch.float16
    layer(x).sum().backward()
    assert layer.bias.grad.tolist() == [3.0] * 4
    with torch.device("cuda"), torch.cuda.device(x.device):
        assert x.new_zeros(2, device="cuda").numpy().shape == torch.zeros(2).numpy().shape
    with torch.device("meta"):
        assert torch.zeros(2).device.type == "meta"
    assert torch.equal(torch.jit.script(scripted)(x), x + 1)
    with pytest.raises(Unsupported, match="graphs"):
        torch.cuda.CUDAGraph()


def test_the_current_stream_is_tracked():
    handles = []
    pretend_cuda()
    pretend_streams.stream_listeners.append(handles.append)
    pretend_streams.wait_listeners.append(lambda: handles.append("wait"))
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() is side
        with torch.cuda.default_stream():
            torch.cuda.synchronize()
    assert side.cuda_stream != 0
    assert handles == ["wait", side.cuda_stream, 0, "wait", side.cuda_stream, 0]

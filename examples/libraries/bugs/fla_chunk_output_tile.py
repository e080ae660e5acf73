"""fla-core 0.6.2 with Triton 3.6, on Hopper: one of `chunk_fwd_kernel_o`'s configurations crashes.

Expected: `chunk_delta_rule` returns, whichever configuration each autotuner takes.
Actual: an illegal memory access with BK=128, BV=128 and 8 warps. The last kernel printed is at fault.
"""

import os

os.environ |= {"CUDA_LAUNCH_BLOCKING": "1", "FLA_CACHE_RESULTS": "0"}
import torch
from fla.ops.delta_rule import chunk_delta_rule
from triton.runtime.autotuner import Autotuner, Config

prune, bench = Autotuner.prune_configs, Autotuner._bench


def fourth(tuner: Autotuner, kwargs: dict) -> list[Config]:
    configs = list(prune(tuner, kwargs))
    return [configs[3 % len(configs)]]


def announced(tuner: Autotuner, *args: object, config: Config, **kwargs: object) -> list[float]:
    print(tuner.base_fn.__name__, config, flush=True)
    return bench(tuner, *args, config=config, **kwargs)


Autotuner.prune_configs, Autotuner._bench = fourth, announced
torch.manual_seed(0)
q, k, v = (torch.randn(2, 5, 1, n, device="cuda").bfloat16() for n in (4, 4, 63))
k, beta = torch.nn.functional.normalize(k, dim=-1), torch.rand(2, 5, 1, device="cuda").bfloat16()
print(chunk_delta_rule(q.requires_grad_(), k, v, beta)[0].shape)

"""One step of attention over packed caches, with gates, a window and sinks. Needs `fla-core`."""

from typing import Any

from fla.ops.attn.decoding import attn_decoding_one_step
from fla.ops.attn.naive import naive_attn_decoding
from torch import Tensor

import warpcheck as wc

inputs = {"q": wc.tensor("1 N H*G K"), "k": wc.tensor("1 T H K"), "v": wc.tensor("1 T H V")}
inputs["g"] = wc.tensor("1 T H*G", values=wc.values.log_gate(), dtype="float32", optional=True)
keywords = {"cu_seqlens": wc.tensor("N+1", values=wc.values.cu_seqlens("T"), dtype="int64")}
keywords |= {
    "window_size": wc.choice(None, 1, 20),
    "sink_bias": wc.tensor("H*G", dtype="float32", optional=True),
}


def reference(q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, **options: Any) -> Tensor:
    return naive_attn_decoding(q.float(), k.float(), v.float(), g, **options).to(v.dtype)


dims = {"N": 3, "T": 200, "H": 2, "G": 2, "K": wc.dim(64, max=256), "V": 64}
space = wc.Space(dims=dims, inputs=inputs, keywords=keywords, dtypes=["float32", "bfloat16", "float16"])
fla_attn_decoding = wc.Target(reference=reference, kernel=attn_decoding_one_step, space=space)

"""The call is captured in a CUDA graph with some values and replayed with others."""

import torch

from warpcheck.execution.probes.base import Bench, Probe, other_values
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs, is_gradient


def _run(bench: Bench) -> list[Outputs]:
    model, placed = bench.model(bench.call), bench.place(bench.earlier)
    # The warm-up also gives the gradients, since only the forward pass is captured.
    warm_up = bench.run(model, bench.place(bench.call), bench.call)
    # With no gradients it may have other code to compile. And nothing that it keeps may suit the replay.
    with torch.no_grad():
        bench.forward(model, bench.place(bench.earlier))
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        outputs = bench.forward(model, placed)
    bench.refill(placed, dict(bench.call.arguments))
    graph.replay()
    replayed = {label: output.clone() for label, output in outputs.items()}
    torch.cuda.synchronize()
    return [replayed | {label: value for label, value in warm_up.items() if is_gradient(label)}]


PROBE = Probe(
    name="cuda-graph",
    trigger=Trigger.STREAM,
    when="when replayed from a CUDA graph",
    control="it is called directly",
    run=_run,
    earlier=other_values,
    only_on="cuda",
    counterpart="side-stream",
    # A failed capture leaves torch's own state in doubt.
    worker="throwaway",
    may_refuse=True,
)

"""Each probe's way of calling the kernel, as lines. A probe that is not here calls it once."""

from collections.abc import Callable

from warpcheck.inputs.call import Call
from warpcheck.model.vocabulary import Kind
from warpcheck.report.export.steps import Steps, block

_REPEATS = 100
# About a tenth of a second.
_BUSY_CYCLES = 200_000_000


def _once(steps: Steps, call: Call, _: Call) -> list[str]:
    passes = 2 if call.case.probe == "second-backward" else 1
    return [*steps.model(call), steps.inputs(call), *steps.run(call, passes=passes), *steps.checks()]


def _after(steps: Steps, call: Call, earlier: Call) -> list[str]:
    is_shared = repr(earlier.init) == repr(call.init)
    first = "model" if is_shared else "earlier_model"
    returned = [label for label in steps.scene.expected if label.startswith("out")]
    outputs = ", ".join([*returned, *["*grads"] * bool(earlier.upstream)])
    keeps = call.case.probe == "second-call"
    in_between = []
    if keeps and steps.scene.finding.kind is Kind.GRADIENT:
        in_between = [steps.inputs(earlier, "between"), steps.forward(earlier, "between")]
    unchanged = "torch.testing.assert_close(first, copies, rtol=0, atol=0, equal_nan=True, msg=overwritten)"
    return [
        *steps.model(call),
        *([] if is_shared else steps.model(earlier, first)),
        steps.inputs(earlier, "earlier"),
        *steps.run(earlier, "earlier", first),
        *[f"first = [{outputs}]\ncopies = [torch.as_tensor(output).clone() for output in first]"] * keeps,
        steps.inputs(call),
        *steps.run(call, before_backward=in_between),
        *['overwritten = "the second call overwrote the first call\'s output"', unchanged] * keeps,
        *steps.checks(),
    ]


def _same_address(steps: Steps, call: Call, earlier: Call) -> list[str]:
    return [
        *steps.model(call),
        steps.inputs(earlier),
        *steps.run(earlier),
        steps.inputs(call, "later"),
        "refill(inputs, later)",
        *steps.run(call),
        *steps.checks(),
    ]


def _new_weights(steps: Steps, call: Call, earlier: Call) -> list[str]:
    in_place = call.case.probe == "weights-in-place"
    return [
        *steps.model(earlier),
        steps.inputs(earlier, "earlier"),
        *steps.run(earlier, "earlier"),
        *steps.scene.kernel.setting("model", call, call.weights, steps.literals, in_place=in_place),
        steps.inputs(call),
        *steps.run(call),
        *steps.checks(),
    ]


def _warm_up(steps: Steps, call: Call, earlier: Call) -> list[str]:
    return [
        *steps.model(call),
        steps.inputs(earlier),
        steps.inputs(call, "later"),
        "# A first launch loads code, which waits for the whole device.",
        *steps.run(call, "later"),
        "torch.cuda.synchronize()",
    ]


def _side_stream(steps: Steps, call: Call, earlier: Call) -> list[str]:
    warm_up = _warm_up(steps, call, earlier)
    busy = f"torch.cuda._sleep({_BUSY_CYCLES:_})  # A launch on another stream now reads the old values."
    inside = [busy, "refill(inputs, later)", *steps.run_again(call, before_backward=[busy]), *steps.checks()]
    return [*warm_up, block("with torch.cuda.stream(torch.cuda.Stream()):", inside)]


def _cuda_graph(steps: Steps, call: Call, earlier: Call) -> list[str]:
    return [
        *_warm_up(steps, call, earlier),
        "graph = torch.cuda.CUDAGraph()",
        block("with torch.no_grad(), torch.cuda.graph(graph):", ["out = model(*inputs.values())"]),
        "refill(inputs, later)",
        "graph.replay()",
        *steps.checks(),
    ]


WAYS: dict[str, Callable[[Steps, Call, Call], list[str]]] = {
    "second-call": _after,
    "new-size": _after,
    "same-address": _same_address,
    "load-state-dict": _new_weights,
    "weights-in-place": _new_weights,
    "side-stream": _side_stream,
    "cuda-graph": _cuda_graph,
}


def calls(steps: Steps) -> list[str]:
    scene = steps.scene
    probe, (failed, runs) = scene.call.case.probe or "", scene.finding.recurs
    lines = WAYS.get(probe, _once)(steps, scene.call, scene.earlier or scene.call)
    if probe == "repeat" or failed < runs:
        return [block(f"for _ in range({_REPEATS}):  # It does not fail every time.", lines)]
    return lines

"""A call at another size comes first. Finds plans and workspaces that outlive the size they were for."""

from warpcheck.execution.probes.base import Bench, Probe, other_values
from warpcheck.model.case import Case
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs


def _other_size(case: Case) -> Case:
    """The seed picks the size, and whether it was larger or smaller before."""
    names = list(case.dims)
    if not names:
        return other_values(case)
    name, size = names[case.seed // 2 % len(names)], case.dims[names[case.seed // 2 % len(names)]]
    return other_values(case).resized(**{name: size // 2 if case.seed % 2 and size > 1 else 2 * size})


def _run(bench: Bench) -> list[Outputs]:
    model = bench.model(bench.call)
    # A size that the constructor takes needs an instance of its own, which still shares global state.
    first = model if repr(bench.earlier.init) == repr(bench.call.init) else bench.model(bench.earlier)
    bench.run(first, bench.place(bench.earlier), bench.earlier)
    return [bench.run(model, bench.place(bench.call), bench.call)]


PROBE = Probe(
    name="new-size",
    trigger=Trigger.STATE,
    when="after a different call",
    control="it is the first call",
    run=_run,
    earlier=_other_size,
    needs="sizes",
)

"""Carries between chunks, and ragged batches."""

import torch
from torch.nn.functional import pad
from twin_kernels import affine, ragged_sum, scan, twins

import warpcheck as wc


def scan_reference(gate, token, initial):
    """By doubling, which takes far fewer operations than a loop over time."""
    for step in (2**power for power in range(gate.shape[1].bit_length())):
        token = token + gate * pad(token, (step, 0))[:, :-step]
        gate = gate * pad(gate, (step, 0), value=1)[:, :-step]
    return token if initial is None else token + gate * initial[:, None]


scans = twins(
    scan_reference,
    wc.Space(
        dims={"rows": wc.dim(2, fixed=True), "length": 64},
        inputs={
            "gate": wc.tensor("rows length", values=wc.values.gate()),
            "token": wc.tensor("rows length"),
            "initial": wc.tensor("rows", optional=True),
        },
    ),
)
right_scan = scans(scan)
carries_one_chunk = scans(scan, fault="carries one chunk")
divides_by_gates = scans(scan, fault="divides by gates")
ignores_initial_state = scans(lambda gate, token, initial: scan(gate, token))


def _last_window(x, scale, *, pads):
    """What a causal filter keeps for its next call, scaled."""
    width = len(scale)
    window = pad(x, (width, 0)) if pads else torch.cat([x] * width, 1)
    return affine(window[:, -width:], scale)


windows = twins(
    lambda x, scale: pad(x, (len(scale), 0))[:, -len(scale) :] * scale,
    wc.Space(
        dims={"rows": wc.dim(2, fixed=True), "length": 64, "width": wc.dim(4, fixed=True)},
        inputs={"x": wc.tensor("rows length"), "scale": wc.tensor("width")},
    ),
)
right_window = windows(_last_window, pads=True)
wraps_short_sequences = windows(_last_window, pads=False)


def ragged_reference(x, bounds):
    owners = torch.repeat_interleave(bounds.diff().long())
    return x.new_zeros(len(bounds) - 1).index_add(0, owners, x)


def ragged_space(*, empty):
    bounds = wc.tensor("sequences+1", values=wc.values.cu_seqlens("tokens", empty=empty))
    return wc.Space(
        dims={"sequences": 8, "tokens": 64},
        inputs={"x": wc.tensor("tokens"), "bounds": bounds},
        where="tokens >= sequences",
    )


ragged = twins(ragged_reference, ragged_space(empty=True))
right_ragged = ragged(ragged_sum)
assumes_elements = ragged(ragged_sum, fault="assumes elements")
short_counts = ragged(ragged_sum, fault="short counts")
spins_on_empty = ragged(ragged_sum, fault="spins")
never_given_empty = twins(ragged_reference, ragged_space(empty=False))(ragged_sum, fault="assumes elements")

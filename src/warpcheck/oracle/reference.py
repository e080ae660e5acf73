"""Runs the reference on one case: in float64, in the case's own dtypes, and with nudged inputs."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import nn

from warpcheck.inputs.layouts import CONTIGUOUS, lay_out
from warpcheck.inputs.modules import buffers_of, move, named_weights
from warpcheck.inputs.pieces import carried
from warpcheck.inputs.randomness import fixed_randomness
from warpcheck.inputs.tensors import Call, Piece, make_upstream, torch_dtype
from warpcheck.model.budget import Cost
from warpcheck.model.case import WEIGHTS
from warpcheck.oracle.buffers import buffer_outputs, changed_buffers, has_effect
from warpcheck.oracle.exhaustion import raise_if_out_of_memory
from warpcheck.oracle.masked_rows import MaskedRowsMoved
from warpcheck.oracle.nudge import Nudge
from warpcheck.oracle.order import Unordered
from warpcheck.oracle.outputs import (
    Outputs,
    aliases,
    computable,
    flatten,
    gradient_label,
    gradients,
    has_changed,
    is_inexact,
    overwritable,
    written_outputs,
)
from warpcheck.oracle.pooling import has_large_elements
from warpcheck.oracle.precision import widened
from warpcheck.oracle.rounding import Rounding, UnfusedAttention
from warpcheck.oracle.ties import UntiedIntegers
from warpcheck.oracle.trace import Decisions, OperatorMode, Origin, Pinned, Trace
from warpcheck.oracle.watch import Watch


class Called(NamedTuple):
    model: Callable[..., Any]
    arguments: dict[str, Any]
    result: Any


class Weights(NamedTuple):
    """What the kernel has of the reference's weights, by the reference's names."""

    shared: frozenset[str] = frozenset()
    can_vary: frozenset[str] = frozenset()
    buffers: frozenset[str] = frozenset()
    """Those that are surely the same buffer on both sides."""


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def _within(modes: Sequence[OperatorMode]) -> Iterator[None]:
    with ExitStack() as stack:
        for mode in modes:
            stack.enter_context(mode)
        yield


def _is_whole(tensor: torch.Tensor) -> bool:
    return not tensor.is_complex() and bool((tensor == tensor.round()).all())


def _is_negative(tensor: torch.Tensor) -> bool:
    return not tensor.is_complex() and bool((tensor < 0).all())


class ReferenceRuns:
    """Implements `oracle.bound.Reference`. Each run gets a new model, since a call may change it."""

    def __init__(
        self,
        *,
        no_grad_outputs: Sequence[int | str],
        new_model: Callable[[], Callable[..., Any]],
        call: Call,
        labels: frozenset[str],
        log_gates: frozenset[str],
        shared: Weights,
        may_hold_results: frozenset[str],
        device: torch.device,
        fix_randomness: bool,
        smooth_forms: set[str],
    ) -> None:
        """Whole values in the arguments `labels` are labels or masks. The kernel has the weights `shared`.

        `smooth_forms` collects the sorts of call in which the reference compares no untouched inputs.
        """
        self._no_grad_outputs, self._new_model, self._call = no_grad_outputs, new_model, call
        self._labels, self._log_gates, self._shared = labels, log_gates, shared
        self._may_hold_results = may_hold_results
        self.device, self._fix_randomness = device, fix_randomness
        self._dtype = torch_dtype(call.case.dtype)
        self._native: Outputs | Exception | None = None
        self._dtype_is_promised = False
        self._smooth_forms = smooth_forms
        absent = [name for name, value in call.arguments.items() if value is None]
        self._form = repr((call.case.choices, call.case.grads, absent, call.evaluating))
        self.dtypes: dict[str, torch.dtype] = {}
        """Of the native outputs."""
        self.wide = torch.float64
        self.truth: Outputs = {}
        self.upstream: Outputs = {}
        self.written: set[str] = set()
        self.aliases: frozenset[tuple[str, str]] = frozenset()
        """In the native run, since a layout or a dtype decides whether a conversion copies."""
        self.results_in_place: frozenset[str] = frozenset()
        self.state: Outputs = {}
        """The buffers that this call and earlier ones have changed."""
        self.updated_buffers: frozenset[str] = frozenset()
        """Those of them that have any effect."""
        self.compared_buffers: frozenset[str] = frozenset()
        self.draws: list[Any] = []
        self.watch = Watch(Cost(), promote=True)

    def start(self, limit: Cost, *, dtype_is_promised: bool) -> None:
        """Finds the truth. Raises what the reference raises where it does not accept the case."""
        self._dtype_is_promised = dtype_is_promised
        try:
            self.watch = Watch(limit, promote=True, seeks_masked_rows=True)
            self.truth = computable(self._run(self.wide, watch=self.watch))
        except Exception as error:
            raise_if_out_of_memory(error)
            self.wide, self.watch = torch.float32, Watch(limit, promote=False, seeks_masked_rows=True)
            self.truth = computable(self._run(self.wide, watch=self.watch))

    def on_piece(self, piece: Piece, earlier: Called | None) -> tuple[Called, Outputs]:
        """This call as a piece of a property's, in the dtype `wide`, after the piece before it."""
        given = {
            n: self._argument(n, value, self.wide, None, False) for n, value in self._call.arguments.items()
        }
        model = earlier.model if earlier and piece.continues else self._model(self.wide, None)
        with torch.no_grad(), _default_dtype(self.wide), Watch(Cost(), promote=self.wide is torch.float64):
            given |= carried(piece, earlier.arguments, earlier.result) if earlier and piece.continues else {}
            called = Called(model, given, self._call.signature.call(model, given))
        outputs = flatten(called.result) | written_outputs(given, self.results_in_place)
        return called, {label: out.to("cpu", copy=True) for label, out in outputs.items()}

    def glance(self, limit: Cost) -> Outputs:
        """In the case's own dtypes, in place of `start`."""
        return self._run(None, watch=Watch(limit, promote=False))

    def prepare_native(self) -> None:
        """Keeps any error for `native` to raise."""
        if self._native is None:
            try:
                outputs = self._run_natively()
                self._native, self.dtypes = computable(outputs), {k: out.dtype for k, out in outputs.items()}
            except Exception as error:
                self._native = error

    def native(self) -> Outputs:
        """Raises what the reference raises where it does not accept the case's dtypes or layouts."""
        self.prepare_native()
        if isinstance(self._native, Exception):
            raise self._native
        assert self._native is not None
        return self._native

    def _run_natively(self) -> Outputs:
        try:
            return self._run(None)
        except Exception as error:
            raise_if_out_of_memory(error)
            if not self._dtype_is_promised or self._dtype.itemsize > 2:
                raise
            # PyTorch lacks some 16-bit operations, such as most FFTs.
            single = self._run(torch.float32, in_layout=True)
            return {k: v.to(self._dtype) if v.dtype is torch.float32 else v for k, v in single.items()}

    @property
    def unordered(self) -> Unordered | None:
        return self.watch.unordered

    @property
    def has_masked_rows(self) -> bool:
        return self.watch.has_masked_rows

    def origins(self) -> dict[str, Origin]:
        return self._traced[0]

    def has_large_inputs(self) -> bool:
        given = filter(is_inexact, (*self._call.arguments.values(), *self.upstream.values()))
        # A right convolution may go through an FFT, which spreads each value's error over all the others.
        return not self.watch.convolves and (self.has_masked_rows or any(map(has_large_elements, given)))

    def nudged(self, nudge: Nudge, rounding: Rounding | None) -> Outputs | None:
        modes: list[OperatorMode] = [rounding] if rounding else []
        if nudge.keeps_comparisons and self._form not in self._smooth_forms and self._traced[1]:
            modes.append(Pinned(self._traced[1], nudge))
        if self.watch.ranks_integers and nudge.size and not nudge.only_large:
            # The first mode sees an operation last, so the others never take the stand-ins for floats.
            modes.insert(0, UntiedIntegers(nudge))
        outputs = self.run_again(nudge, modes)
        return outputs and computable(outputs)

    @cached_property
    def _traced(self) -> tuple[dict[str, Origin], Decisions]:
        trace = Trace()
        outputs = self.run_again(None, [trace]) or {}
        decisions = {name: calls for name, calls in trace.decisions.items() if any(calls)}
        if outputs and not trace.decisions:
            self._smooth_forms.add(self._form)
        return {label: trace.origin(out) for label, out in outputs.items()}, decisions

    def run_again(self, nudge: Nudge | None, modes: Sequence[OperatorMode]) -> Outputs | None:
        watch = Watch(Cost(), promote=True) if self.watch.promoted else None
        try:
            return self._run(self.wide, nudge=nudge, watch=watch, modes=modes)
        except Exception as error:
            # A bound that lacks this run would be too tight.
            raise_if_out_of_memory(error)
            return None

    def _run(
        self,
        wide: torch.dtype | None,
        *,
        nudge: Nudge | None = None,
        watch: Watch | None = None,
        modes: Sequence[OperatorMode] = (),
        in_layout: bool = False,
    ) -> Outputs:
        case = self._call.case
        model = self._model(wide, nudge)
        arguments = {
            name: self._argument(name, value, wide, nudge, in_layout or wide is None)
            for name, value in self._call.arguments.items()
        }
        if nudge is not None:
            floats = {n: t for n, t in arguments.items() if is_inexact(t) and not t.is_complex()}
            arguments |= nudge.underflowing({n: t for n, t in floats.items() if n not in self._log_gates})
        parameters = dict(model.named_parameters()) if isinstance(model, nn.Module) else {}
        given = {name: t for name, t in (arguments | parameters).items() if isinstance(t, torch.Tensor)}
        versions = {name: tensor._version for name, tensor in given.items()}
        leaves = {name: given[name].requires_grad_() for name in case.grads if name in given}
        if WEIGHTS in case.grads:
            leaves |= {n: w for n, w in parameters.items() if n in self._shared.shared and w.requires_grad}
        else:
            # As in the kernel worker, so that the same outputs carry gradients on both sides.
            for weight in parameters.values():
                weight.requires_grad_(False)
        before = {} if self.truth else {name: each.clone() for name, each in buffers_of(model).items()}
        passed = {name: overwritable(value) for name, value in arguments.items()}
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(bool(case.grads)))
            stack.enter_context(_default_dtype(wide or torch.float32))
            if self._fix_randomness:
                self.draws = stack.enter_context(fixed_randomness(case.seed))
            stack.enter_context(watch or nullcontext())
            if any(isinstance(mode, Rounding) for mode in modes):
                stack.enter_context(UnfusedAttention())
            if nudge is not None and nudge.only_large and self.has_masked_rows:
                stack.enter_context(MaskedRowsMoved(nudge))
            stack.enter_context(_within(modes))
            outputs = flatten(self._call.signature.call(model, passed))
        if wide is None or in_layout:
            self.aliases = aliases(outputs, arguments)
        self.written |= {name for name, tensor in given.items() if tensor._version != versions[name]}
        if not self.truth:
            sent = self._call.arguments
            unmoved = (given.keys() & sent.keys()) - self.written
            self.written |= {name for name in unmoved if has_changed(given[name], sent[name])}
            self.results_in_place = self._may_hold_results & self.written
            self.state = {**self._call.state, **changed_buffers(model, before)}
            self.updated_buffers = frozenset(
                n for n in self.state if isinstance(model, nn.Module) and has_effect(model, n)
            )
            self.compared_buffers = self.updated_buffers & self._shared.buffers
        outputs |= written_outputs(arguments, self.results_in_place)
        if self.compared_buffers:
            outputs |= buffer_outputs(
                {n: b for n, b in buffers_of(model).items() if n in self.compared_buffers}
            )
        if leaves:
            upstream = self._upstream_for(outputs, nudge)
            if upstream:
                with _within(modes):
                    outputs |= gradients([outputs[name] for name in upstream], [*upstream.values()], leaves)
            if upstream and nudge is not None and (nudge.thorough is not None or nudge.only_large):
                flows = [outputs[label].detach() * values for label, values in upstream.items()]
                for name, leaf in leaves.items():
                    if name in self._log_gates or _is_negative(leaf):
                        others = (n for n, each in leaves.items() if n != name and each.shape == leaf.shape)
                        terms = [leaves[n].detach() * outputs[gradient_label(n)] for n in others]
                        label = gradient_label(name)
                        outputs[label] = nudge.gate_gradient(outputs[label], flows + terms)
        return {label: output.detach() for label, output in outputs.items()}

    def _model(self, wide: torch.dtype | None, nudge: Nudge | None) -> Callable[..., Any]:
        model = self._new_model()
        if not isinstance(model, nn.Module):
            return model
        with torch.no_grad():
            weights = named_weights(model)
            if self._call.evaluating:
                model.eval()
            for name, value in {**self._call.weights, **self._call.state}.items():
                weights[name].copy_(value)
            # The truth starts from the rounded weights, which are what the kernel gets.
            move(model, self.device, self._dtype)
            if wide is not None:
                move(model, self.device, wide, widens=True)
            for weight in named_weights(model).values() if nudge else ():
                # A buffer of whole numbers is a mask or an index, which rounding does not touch.
                if (
                    nudge
                    and is_inexact(weight)
                    and (isinstance(weight, nn.Parameter) or not _is_whole(weight))
                ):
                    weight.data = nudge.moved(weight.data)
        return model

    def _argument(
        self, name: str, value: Any, wide: torch.dtype | None, nudge: Nudge | None, in_layout: bool
    ) -> Any:
        if not isinstance(value, torch.Tensor):
            return copy.copy(value) if isinstance(value, list | dict) else value
        # In one step, torch would widen it on the CPU, and have twice as much to send.
        tensor = value.to(self.device)
        tensor = tensor.to(value.dtype if wide is None else widened(value, wide), copy=tensor is value)
        if nudge is not None and is_inexact(tensor) and not (name in self._labels and _is_whole(tensor)):
            tensor = nudge.moved(tensor)
        layout = self._call.layouts.get(name, CONTIGUOUS)
        return lay_out(tensor, layout, self.device) if in_layout and layout != CONTIGUOUS else tensor

    def _upstream_for(self, outputs: Outputs, nudge: Nudge | None) -> Outputs:
        case = self._call.case
        if not self.truth:
            excluded = {f"out[{key!r}]" for key in self._no_grad_outputs}
            labels = [label for label, out in outputs.items() if out.requires_grad and label not in excluded]
            for label in labels if case.loss is None or not labels else [labels[case.loss % len(labels)]]:
                # Values that any output dtype holds exactly, so that all runs and the kernel get the same.
                short = self._dtype if self._dtype.itemsize == 2 else torch.float32
                dtype = torch.complex64 if outputs[label].is_complex() else short
                self.upstream[label] = make_upstream(case, label, tuple(outputs[label].shape), dtype)
                if self.unordered:
                    self.upstream[label] = self.unordered.levelled(label, self.upstream[label])
        upstream = {
            label: values.to(outputs[label].device).to(outputs[label])
            for label, values in self.upstream.items()
        }
        return {label: nudge.moved(values) for label, values in upstream.items()} if nudge else upstream

"""Learns from the reference which sizes may vary, and how they must relate."""

from warpcheck.formats.inference.dry_runs import DryRunner
from warpcheck.formats.inference.sizes import Sizes

# Caps for large sizes. Each has small divisors, so that capped sizes still pass divisibility checks.
_CAPS = (8, 12, 16, 32, 64, 128)
_STEPS = (2, 3, 4, 6, 8, 16, 32)
_LARGE = 32
_NO_SUCH_AXIS = 9


class Surveyor:
    def __init__(self, sizes: Sizes, runner: DryRunner) -> None:
        self._sizes = sizes
        self._runner = runner
        self._nominal = {name: value for name, value in sizes.nominal.items() if name not in sizes.fixed}
        self._base = dict(self._nominal)

    def run(self) -> dict[str, int] | None:
        """Adds what it learns to the sizes. Returns small ones that the reference accepts, if any."""
        if not self._find_base():
            return None
        names = [name for name in self._nominal if not self._is_no_size(name)]
        bound = [name for name in names if self._accepts({name: self._base[name] + 1}) is False]
        related = {each for name in bound for each in self._relate(name, names, bound)}
        for name in bound:
            # A constructor's size is often limited by another, as padding is by stride, so do not fix it.
            if name not in related and self._sizes.is_an_axis_length(name) and self._is_insisted_on(name):
                self._sizes.fixed[name] = "the reference accepts no other value"
        options = [name for name in names if not self._sizes.is_an_axis_length(name)]
        for name in names:
            if name not in bound and self._sizes.is_an_axis_length(name) and self._base[name] >= _LARGE:
                self._find_limits(name, options)
        return self._base

    def _accepts(self, change: dict[str, int]) -> bool | None:
        return self._runner.at({**self._base, **change}).accepted

    def _find_base(self) -> bool:
        for cap in _CAPS[:4]:
            capped = {name: min(value, cap) for name, value in self._nominal.items()}
            if self._accepts(capped):
                self._base = capped
                return True
        if self._accepts({}) is not True:
            return False
        # Some size must stay large, so lower them one at a time. Try equal sizes together first.
        for value in sorted(set(self._nominal.values()), reverse=True):
            group = [name for name, each in self._nominal.items() if each == value]
            if not self._lower(group) and len(group) > 1:
                for name in group:
                    self._lower([name])
        return True

    def _lower(self, group: list[str]) -> bool:
        for cap in _CAPS:
            if cap < self._base[group[0]] and self._accepts(dict.fromkeys(group, cap)):
                self._base.update(dict.fromkeys(group, cap))
                return True
        return False

    def _is_no_size(self, name: str) -> bool:
        """Whether the constructor ignores this integer, or takes it as an axis, a flag or a number."""
        if any(slot[0] in ("axis", "limit") for slot in self._sizes.slots[name]):
            return False
        as_float = self._runner.at({**self._base, name: self._base[name] + 1.5})
        if as_float.accepted and as_float.shapes == self._runner.at(self._base).shapes:
            self._sizes.fixed[name] = "the reference does not use it as a size"
        elif self._base[name] < _CAPS[0]:
            error = self._runner.at({**self._base, name: _NO_SUCH_AXIS}).error
            if isinstance(error, IndexError) and "Dimension out of range" in str(error):
                self._sizes.fixed[name] = "it is an axis"
        return name in self._sizes.fixed

    def _relate(self, name: str, names: list[str], bound: list[str]) -> list[str]:
        """Find the condition that makes the reference refuse this size plus one. Returns its sizes."""
        value, nominal = self._base[name], self._nominal[name]
        if self._accepts({name: 2 * value}):
            for other in names:
                divides = other != name and 0 < self._nominal[other] <= nominal
                if divides and nominal % self._nominal[other] == 0 and self._divides(other, name):
                    self._sizes.where.append(f"{name} % {other} == 0")
                    return [name, other]
            if not all(map(self._sizes.is_an_axis_length, bound)):
                # The step may be a multiple of a count of heads or groups, and change with it.
                return [name]
            steps = (step for step in _STEPS if value % step == nominal % step == 0)
            step = next((step for step in steps if self._accepts({name: value + step})), None)
            if step and all(self._accepts({name: other}) is False for other in (1, 3 * value + 1)):
                self._sizes.where.append(f"{name} % {step} == 0")
            return [name]
        return self._tie(name, bound)

    def _tie(self, name: str, bound: list[str]) -> list[str]:
        """Find sizes that can only change along with this one, as whole multiples of it."""
        if name in self._sizes.tied or not self._base[name]:
            return []
        multiples = {}
        for other in bound:
            factor, rest = divmod(self._nominal[other], self._nominal[name])
            in_step = factor and not rest and self._base[other] == factor * self._base[name]
            if other != name and in_step and self._accepts({other: 2 * self._base[other]}) is False:
                multiples[other] = factor
        for group in (*([other] for other in multiples), list(multiples)):
            one_more = {other: multiples[other] * (self._base[name] + 1) for other in group}
            if group and self._accepts({name: self._base[name] + 1, **one_more}):
                self._sizes.tied |= {o: f"{multiples[o]} * {name}".removeprefix("1 * ") for o in group}
                return [name, *group]
        return []

    def _divides(self, divisor: str, name: str) -> bool:
        value = self._base[name]
        # If it is the divisor, setting it to 1 allows any size, and adding 1 to it is refused.
        freed = self._accepts({divisor: 1, name: value + 1})
        return bool(freed) and self._accepts({divisor: self._base[divisor] + 1}) is False

    def _find_limits(self, name: str, options: list[str]) -> None:
        """Bisect for this size's limits. A network that ends in a dense layer accepts few image sizes."""
        for outside, sign in ((1, ">"), (4 * self._base[name], "<")):
            inside, refused = self._base[name], outside
            while abs(inside - refused) > 1 and self._accepts({name: outside}) is False:
                middle = (inside + refused) // 2
                if (accepted := self._accepts({name: middle})) is None:
                    break
                inside, refused = (middle, refused) if accepted else (inside, middle)
            # Drop the limit if a smaller filter or stride, or a longer table, removes it.
            eased = dict.fromkeys(options, 1 if sign == ">" else 4 * self._base[name])
            holds = all(self._accepts({name: refused, **change}) is False for change in ({}, eased))
            if holds and (sign == ">" or refused > self._nominal[name]):
                self._sizes.where.append(f"{name} {sign} {refused}")

    def _is_insisted_on(self, name: str) -> bool:
        value = self._base[name]
        others = {2 * value, value // 2, value - 1} - {0, -1, value}
        return value == self._nominal[name] and all(self._accepts({name: n}) is False for n in sorted(others))

"""A loaded target."""

from dataclasses import dataclass

from warpcheck.core.target import Target


@dataclass(frozen=True, kw_only=True)
class Subject:
    name: str
    target: Target
    from_pair_file: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know about how it was loaded, such as a size that stays fixed."""

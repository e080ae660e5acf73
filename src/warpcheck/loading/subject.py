"""A loaded target."""

from dataclasses import dataclass

from warpcheck.core.space import Space
from warpcheck.core.target import Target


@dataclass(frozen=True, kw_only=True)
class Subject:
    name: str
    target: Target
    from_pair_file: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know about how it was loaded, such as a size that stays fixed."""


def spaces_of(subject: Subject) -> dict[str, Space]:
    """By the name of their variant, which is empty where there is only one."""
    space = subject.target.space
    return {"": space} if isinstance(space, Space) else dict(space)

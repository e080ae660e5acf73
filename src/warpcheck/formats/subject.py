"""A loaded target."""

from dataclasses import dataclass

from warpcheck.model.space import Space
from warpcheck.model.target import Target


@dataclass(frozen=True, kw_only=True)
class Subject:
    name: str
    target: Target
    has_kernel: bool = True
    """Whether `target.kernel` is the kernel. Otherwise only `load_kernel` gives that."""
    gradients_on_request: bool = False
    """Whether its space asks for gradients only under `--gradients`."""
    promises_streams: bool = True
    """Whether its callers may use another stream than the default one."""
    inputs_are_results: bool = True
    """Whether what the reference writes to an input is a result, or only a way to save memory."""
    notes: tuple[str, ...] = ()
    """What the user should know about how it was loaded, such as a size that stays fixed."""


def spaces_of(subject: Subject) -> dict[str, Space]:
    """By the name of their variant, which is empty where there is only one."""
    space = subject.target.space
    return {"": space} if isinstance(space, Space) else dict(space)

"""Lets the parts of one run agree on which of them shrinks a fault that several have met."""

import hashlib
from pathlib import Path

from warpcheck.core.address import Address
from warpcheck.core.finding import Finding


def claim(folder: Path | None, part: int, address: Address, draft: Finding) -> bool:
    """Whether this part is the first to ask, and so the one to report it."""
    if folder is None:
        return True
    # A nearer or graver form of the same fault is worth reporting again.
    fault = repr((str(address.file), draft.id, draft.reach, draft.severity))
    marker = folder / hashlib.sha256(fault.encode()).hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        marker.symlink_to(str(part))
    except FileExistsError:
        return marker.readlink() == Path(str(part))
    except OSError:
        return True
    return True

"""Errors that end in a message for the user instead of a traceback."""


class WarpcheckError(Exception):
    """Nothing could be checked, and the message says why. Fronts exit with code 2."""


class SpaceError(WarpcheckError, ValueError):
    """A space or target that cannot be satisfied as written."""


class BrokenReference(WarpcheckError):
    """The reference cannot be loaded or run, so there is nothing to compare with."""


class Unsupported(WarpcheckError):
    """The device cannot run this kernel, through no fault of the kernel's."""


class DeviceBusy(WarpcheckError):
    """A worker cannot start, perhaps only while others hold the memory."""


class BrokenKernel(Exception):
    """The kernel cannot be loaded or built. That is a failure, with exit code 1."""

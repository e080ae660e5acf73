"""One kernel worker, as its searcher sees it."""

from collections.abc import Callable, Sequence

from warpcheck.execution.job import Job, Reply
from warpcheck.execution.workers.child import Child, Limits, Stopped
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.model.errors import BrokenKernel

KERNEL_WORKER = "warpcheck.execution.workers.kernel_worker"


class KernelProcess:
    """Starts to load the kernel at once, and is only waited for when it is needed."""

    def __init__(
        self, spawner: Spawner, setup: Setup, waiting: Callable[[bool], None], wrapper: Sequence[str] = ()
    ) -> None:
        self._child = Child(spawner.spawn(KERNEL_WORKER, wrapper))
        self._child.send(setup)
        self._file = setup.address.kernel_file or setup.address.file
        self._waiting = waiting

    def await_loading(self, limits: Limits) -> None:
        """Raises `BrokenKernel` or `WarpcheckError` where the kernel cannot be loaded or built."""
        try:
            self.receive(limits)
        except Stopped as stopped:
            raise BrokenKernel(f"{self._file}: loading it {stopped}") from None

    def send(self, job: Job) -> None:
        self._child.send(job)

    def receive(self, limits: Limits) -> Reply:
        message = self._child.receive(limits, self._waiting)
        if isinstance(message, Exception):
            raise message
        return message

    def wait_for_exit(self, seconds: float) -> None:
        self._child.wait_for_exit(seconds)

    def close(self) -> None:
        self._child.close()

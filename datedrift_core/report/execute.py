"""Run a notebook with Papermill as if it were a function call: same interpreter, same terminal, same exceptions."""

import builtins
import os
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from datedrift_core.errors import InputError, NotebookError, log

#: How long an interrupted kernel may take to save its work.
_GRACE_SECONDS = 60
#: `timeout` and some shells deliver one signal twice; only a later one means "stop at once".
_ECHO_SECONDS = 2
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_FLAGS = (
    "--log-level=CRITICAL",
    "--IPKernelApp.capture_fd_output=False",
    "--HistoryManager.enabled=False",
    # Where JupyterLab is installed, importing Altair spends over a second on this optional checker of URLs.
    "--IPKernelApp.exec_lines=__import__('sys').modules.setdefault('rfc3987_syntax', None)",
)


class Job(NamedTuple):
    notebook: Path
    output: Path
    alone: bool  # in a kernel that no other notebook uses, since this one may change imported modules


def execute(
    notebook: Path, output: Path, parameters: Mapping[str, Any], cwd: Path | None = None, echo: bool = True
) -> None:
    """Write the executed notebook to `output`, also when a cell fails.

    What the kernel writes to its own standard error (`sys.__stderr__`) reaches the terminal alone. `sys.stderr` goes
    into the notebook and, with `echo`, to the terminal too.
    """
    kernel = _Kernel(cwd, {})
    with _passing_signals([kernel]):
        try:
            kernel.execute(notebook, output, parameters, echo)
        finally:
            kernel.close()


def execute_all(
    jobs: Sequence[Job],
    parameters: Mapping[str, Any],
    done: Callable[[Job, str], None],
    at_once: int = 1,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Run the jobs, `at_once` at a time, in kernels that have these environment variables.

    `done` is called in this thread as each ends, with the reason if it failed. A kernel goes on to the next notebook
    with its names cleared, because starting one and importing the libraries takes longer than most notebooks do.
    """
    waiting = deque(jobs)
    results: SimpleQueue[tuple[Job, BaseException | None]] = SimpleQueue()
    kernels = [_Kernel(None, variables or {}) for _ in range(at_once)]

    def work(kernel: _Kernel) -> None:
        with suppress(IndexError):
            while job := waiting.popleft():
                try:
                    if job.alone:
                        kernel.close()
                    log.info(f"Running {job.notebook.name}")
                    kernel.execute(job.notebook, job.output, parameters, echo=False)
                    if job.alone:
                        kernel.close()
                    results.put((job, None))
                except BaseException as error:
                    results.put((job, error))
        kernel.close()

    with _passing_signals(kernels), ThreadPoolExecutor(at_once) as pool:
        for kernel in kernels:
            pool.submit(work, kernel)
        try:
            for _ in jobs:
                job, error = results.get()
                if error and not isinstance(error, NotebookError | InputError | OSError):
                    raise error
                done(job, "" if error is None else str(error) or type(error).__name__)
        except BaseException:
            waiting.clear()
            for kernel in kernels:
                kernel.interrupt()
            raise


def _literal(path: Path) -> str:
    """Papermill fills braces in a path with parameters."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")


def _as_raised(error: Any, output: Path) -> BaseException:
    if error.ename == "InputError":
        return InputError(error.evalue)
    if error.ename == "KeyboardInterrupt":
        return KeyboardInterrupt(error.evalue)
    if issubclass(getattr(builtins, error.ename, Exception), OSError):
        return OSError(error.evalue)
    return NotebookError(f"{error.ename}: {error.evalue} (the traceback is in {output})")


@contextmanager
def _passing_signals(kernels: Sequence["_Kernel"]) -> Iterator[None]:
    """A kernel has a session of its own, so signals must be passed on. It exits by itself if this process dies."""

    def interrupt(*_: object) -> None:
        for kernel in kernels:
            kernel.interrupt()

    ours = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, interrupt) for number in ours}
    try:
        yield
    finally:
        for kernel in kernels:
            kernel.deadline.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if any(kernel.interrupted_at is not None for kernel in kernels):
        raise KeyboardInterrupt


class _Manager(AsyncKernelManager):
    """Starts this interpreter, whatever kernels are installed."""

    kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", *_FLAGS])

    def __init__(self, cwd: Path | None, variables: Mapping[str, str]) -> None:
        super().__init__()
        self._scratch = tempfile.TemporaryDirectory(prefix="datedrift-")
        self._client: Any = None
        scratch = Path(self._scratch.name)
        self.connection_file = str(scratch / "kernel.json")
        # Local sockets cannot clash as ports can, but their paths are limited to about 100 bytes.
        if os.name == "posix" and len(os.fsencode(scratch)) < 80:
            self.transport, self.ip = "ipc", str(scratch / "socket")
        environment = {
            **os.environ,
            **variables,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "IPYTHONDIR": str(scratch),  # the user's start-up scripts are no part of a report
            "PYTHONWARNINGS": ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:IProgress not found"])),
            "PYDEVD_DISABLE_FILE_VALIDATION": "1",
        }
        # Standard output is kept for results.
        self._options = {"cwd": cwd, "env": environment, "stdout": 2}

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**options | self._options)

    def client(self, **options: Any) -> Any:
        """Papermill takes one for each notebook, and leaves it open when the kernel is not its own."""
        self._hang_up()
        self._client = super().client(**options)
        return self._client

    def clear_names(self, **_: Any) -> None:
        self._client.execute("get_ipython().reset()", silent=True)

    def close(self) -> None:
        try:
            if self.has_kernel:
                run_sync(self.shutdown_kernel)()
        finally:
            self._hang_up()
            self._scratch.cleanup()

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.stop_channels()


class _Kernel:
    """A kernel that starts when a notebook needs it. A notebook that fails takes it down."""

    def __init__(self, cwd: Path | None, variables: Mapping[str, str]) -> None:
        self.interrupted_at: float | None = None
        self.deadline = threading.Timer(_GRACE_SECONDS, self._send, [_KILL])
        self._cwd, self._variables = cwd, variables
        self._manager: _Manager | None = None
        self._process: int | None = None  # once it runs cells

    def execute(self, notebook: Path, output: Path, parameters: Mapping[str, Any], echo: bool) -> None:
        if not notebook.is_file():
            raise InputError(f"{notebook}: there is no such notebook. Check the path.")
        output.parent.mkdir(parents=True, exist_ok=True)
        clear_names = self._manager.clear_names if self._manager else None
        self._manager = self._manager or _Manager(self._cwd, self._variables)
        try:
            papermill.execute_notebook(
                _literal(notebook),
                _literal(output),
                dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                # Saving after each cell would write a notebook full of charts dozens of times.
                request_save_on_cell_execute=False,
                start_timeout=300,
                iopub_timeout=60,
                stderr_file=sys.stderr if echo else None,
                km=self._manager,
                on_notebook_start=clear_names,
                on_cell_execute=self._before_cell,
            )
        except papermill.PapermillExecutionError as error:
            self.close()
            raise _as_raised(error, output) from None
        except (DeadKernelError, _Stop):
            self.close()
            if self.interrupted_at is None:
                raise NotebookError(f"{notebook.name}: the kernel died. It may have run out of memory.") from None
            raise KeyboardInterrupt from None

    def close(self) -> None:
        manager, self._manager = self._manager, None
        try:
            if manager is not None:
                manager.close()
        finally:
            self._process = None

    def interrupt(self) -> None:
        if self.interrupted_at is None:
            self.interrupted_at = time.monotonic()
            self.deadline.start()
            self._send(signal.SIGINT)
        elif time.monotonic() - self.interrupted_at > _ECHO_SECONDS:
            self._send(_KILL)

    def _before_cell(self, **_: Any) -> None:
        # An idle kernel ignores an interrupt.
        if self.interrupted_at is not None:
            raise _Stop
        self._process = self._manager.provisioner.pid  # type: ignore[union-attr]

    def _send(self, number: int) -> None:
        # To the kernel alone: a signal to its group would also fail the programs that it is grading.
        if (process := self._process) is not None:
            with suppress(ProcessLookupError):
                os.kill(process, number)


class _Stop(Exception):
    """Leaves Papermill's event loop, which a KeyboardInterrupt would break."""

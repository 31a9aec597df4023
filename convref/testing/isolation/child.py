"""A Python module run in another process, whose crash or hang is an exception in this one.

`multiprocessing.Process` would import the user's `__main__` again, and cannot capture prints.
"""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

from . import supervisor

if sys.platform == "win32":  # a process inherits handles, of which descriptors are only wrappers
    from msvcrt import get_osfhandle, open_osfhandle
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

KEPT_BYTES = 2000  # of what the process prints
SECONDS_FOR_LAST_PRINTS = 2
SECONDS_BETWEEN_LOOKS = 0.02  # at a process that has not answered yet

# Windows has no signals. A process that crashes exits with one of these, from <ntstatus.h>.
NTSTATUS = {
    0x80000003: "STATUS_BREAKPOINT",
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC0000017: "STATUS_NO_MEMORY",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC0000095: "STATUS_INTEGER_OVERFLOW",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",  # also from abort()
}


class Child:
    """A running module, which makes a `Parent` to talk to this process.

    Attributes:
        output: The end of what it has printed, on any descriptor. It is complete after `stop`.
    """

    def __init__(self, module: str) -> None:
        self.output = b""
        self._connection, theirs = Pipe()
        prints, their_prints = os.pipe()
        with theirs, os.fdopen(their_prints, "wb") as stderr, tempfile.TemporaryFile() as file:
            file.truncate(8)
            shared = file.fileno()
            self._crossings = _counter(shared)
            if sys.platform == "win32":
                shared = get_osfhandle(shared)
            handles = [theirs.fileno(), shared]
            # -P: no module comes from the working directory. -B: no __pycache__ is left there.
            command = [sys.executable, "-P", "-B", "-m", module]
            self._supervisor = supervisor.start(
                [sys.executable, "-I", "-S", supervisor.__file__, *command],
                handles,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        # A thread, since Windows cannot wait for a plain pipe and a connection at once.
        self._reader = threading.Thread(target=self._keep_prints, args=[prints], daemon=True)
        self._reader.start()

    def send(self, request: Any) -> None:
        """Send a request. If the process has ended, the next `receive` says how."""
        with suppress(OSError):
            self._connection.send(request)

    def receive(self, timed_seconds: float, other_seconds: float) -> Any:
        """Return the reply to the oldest request that has had none.

        The process may spend `timed_seconds` in each `Parent.timed` block, and `other_seconds`
        between two of them.

        Raises:
            TimeoutError: It took longer, and has been stopped.
            ChildProcessError: It has ended.
        """
        try:
            seen, since = self._crossings[0], time.monotonic()
            while not self._connection.poll(SECONDS_BETWEEN_LOOKS):
                seconds = timed_seconds if seen % 2 else other_seconds
                if (crossings := self._crossings[0]) != seen:
                    seen, since = crossings, time.monotonic()
                elif time.monotonic() - since >= seconds:
                    break
            else:
                return self._connection.recv()
        except (EOFError, OSError):
            raise ChildProcessError(self.stop()) from None
        self.stop()
        raise TimeoutError(f"no result after {seconds:g} s")

    def stop(self) -> str:
        """End the process and all that it started, and say how it ended."""
        if self._connection.closed:
            return "the process was stopped"
        self._connection.close()
        return_code, _ = self._supervisor.communicate()  # this closes its stdin
        self._reader.join(SECONDS_FOR_LAST_PRINTS)  # on macOS, a stray process may hold the pipe
        return describe_end(int(return_code or self._supervisor.returncode))

    def _keep_prints(self, prints: int) -> None:
        while printed := os.read(prints, 2**16):
            self.output = (self.output + printed)[-KEPT_BYTES:]
        os.close(prints)


class Parent:
    """The other end of a `Child`, for the module that it runs.

    Attributes:
        connection: Brings the requests, and takes one reply to each.
    """

    def __init__(self) -> None:
        shared, handle = int(sys.argv.pop()), int(sys.argv.pop())  # the module sees no arguments
        if sys.platform == "win32":
            os.set_handle_inheritable(handle, False)
            shared = open_osfhandle(shared, os.O_RDWR)
        else:
            os.set_inheritable(handle, False)
        self.connection = Connection(handle)
        self._crossings = _counter(shared)
        os.close(shared)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Run a block under the time limit. The count of crossings is odd while it runs."""
        self._crossings[0] += 1
        try:
            yield
        finally:
            self._crossings[0] += 1


def describe_end(return_code: int) -> str:
    """Say how a process ended.

    >>> describe_end(0xC0000005)
    'the process was killed by STATUS_ACCESS_VIOLATION (0xC0000005)'
    """
    if return_code < 0:
        names = {each.value: each.name for each in signal.Signals}
        name = names.get(-return_code, f"signal {-return_code}")
        return f"the process was killed by {name} ({signal.strsignal(-return_code)})"
    if return_code in NTSTATUS:
        return f"the process was killed by {NTSTATUS[return_code]} (0x{return_code:X})"
    status = f"0x{return_code:X}" if return_code >= 2**31 else return_code
    return f"the process exited with status {status}"


def _counter(descriptor: int) -> memoryview:
    """Return a file as one number in shared memory, where a change costs no system call."""
    return memoryview(mmap.mmap(descriptor, 8)).cast("Q")

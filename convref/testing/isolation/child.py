"""A Python module run in another process, whose crash or hang is an exception in this one."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

KEPT_BYTES = 2000  # of what the process prints
SECONDS_TO_EXIT = 1


class Child:
    """A running module. Its one argument is the descriptor of its end of a connection.

    Attributes:
        output: The end of what it has printed, on any descriptor.
    """

    def __init__(self, module: str) -> None:
        self.output = b""
        self._connection, theirs = Pipe()
        descriptor = str(theirs.fileno())
        # -P: no module comes from the working directory. -B: no __pycache__ is left there.
        command = [sys.executable, "-P", "-B", "-m", module, descriptor]
        supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
        with theirs:
            self._supervisor = subprocess.Popen(
                [*supervisor, descriptor, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C leaves it time to tidy up
            )
        assert self._supervisor.stderr is not None
        self._prints = self._supervisor.stderr.fileno()

    def send(self, message: Any) -> None:
        """Send a message. If the process has ended, the next `receive` says how."""
        with suppress(ConnectionError):
            self._connection.send(message)

    def receive(self, seconds: float) -> Any:
        """Return the next message.

        Raises:
            TimeoutError: None came in time. The process has been stopped.
            ChildProcessError: The process has ended.
        """
        deadline = time.monotonic() + seconds
        while True:
            ready = wait([self._connection, self._prints], max(deadline - time.monotonic(), 0))
            if self._prints in ready:
                self._keep(os.read(self._prints, 2**16))
            if self._connection in ready:
                break
            if time.monotonic() >= deadline:
                self.stop()
                raise TimeoutError(f"no result after {seconds:g} s")
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):  # to see its own status, and not our kill
                self._supervisor.wait(SECONDS_TO_EXIT)
            raise ChildProcessError(self.stop()) from None

    def stop(self) -> str:
        """End the process and all that it started, and say how it ended."""
        if self._connection.closed:
            return "the process was stopped"
        self._connection.close()
        return_code, last_prints = self._supervisor.communicate()  # this closes its stdin
        self._keep(last_prints)
        return _describe_end(int(return_code or self._supervisor.returncode))

    def _keep(self, printed: bytes) -> None:
        self.output = (self.output + printed)[-KEPT_BYTES:]


def _describe_end(return_code: int) -> str:
    if return_code >= 0:
        return f"the process exited with status {return_code}"
    names = {each.value: each.name for each in signal.Signals}
    name = names.get(-return_code, f"signal {-return_code}")
    return f"the process was killed by {name} ({signal.strsignal(-return_code)})"

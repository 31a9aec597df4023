"""Runs one command, and sees to it that nothing the command started outlives it.

    python supervisor.py DESCRIPTOR COMMAND...

The command inherits the descriptor, reads nothing, and prints to this process's stderr. It is
killed when this process's stdin closes, which the system does even if the parent is killed. This
process's own output is the command's return code.

This is a process of its own because a command stuck in C code cannot watch a pipe. It imports only
the standard library, so that it starts at once.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36  # from <linux/prctl.h>


def supervise(descriptor: int, command: list[str]) -> int:
    """Run the command until it ends or stdin does, end its descendants, and return its code."""
    if sys.platform == "linux":
        # Descendants that leave the command's process group become our children once orphaned.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    child = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        pass_fds=[descriptor],
        start_new_session=True,
    )
    os.close(descriptor)

    def kill_when_stdin_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        child.kill()

    threading.Thread(target=kill_when_stdin_closes, daemon=True).start()
    return_code = child.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    _kill_orphans()
    return return_code


def _kill_orphans() -> None:
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    while listing.exists() and (orphans := listing.read_text().split()):
        for orphan in map(int, orphans):
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)  # its own children are ours in the next round


if __name__ == "__main__":
    print(supervise(int(sys.argv[1]), sys.argv[2:]))

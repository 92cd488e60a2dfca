"""The small process above a sandbox, outside its confinement. It sees that nothing outlives the server.

Its standard streams are one socket to the server: the lifeline.
"""

import contextlib
import os
import signal
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36


def fork_worker() -> None:
    """Return in a new process, which leads a new group. The caller's own process stays as the keeper."""
    group = os.fork()
    with contextlib.suppress(OSError):
        os.setpgid(group, 0)  # Both sides call it, so that neither can run ahead of it.
    if not group:
        return
    if sys.platform == "linux":
        import ctypes

        # A standby is orphaned when it takes over. This makes its exit ours to report.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _tell(f"group {group}")
    reaper = threading.Thread(target=_report_exits)
    reaper.start()
    with contextlib.suppress(OSError):
        os.read(0, 1)
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    reaper.join()
    os._exit(0)


def _report_exits() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            _tell(f"exit {pid} {os.waitstatus_to_exitcode(status)}")


def _tell(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{line}\n".encode())

"""Inspect and kill workers' processes, even after the command itself is killed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

MARKER_VARIABLE = "QFL_TRIAL"  # Inherited by every process that a worker starts.


def get_peak_megabytes(pid: int) -> float:
    """Return a process's peak resident memory, or 0 where there is no /proc."""
    with contextlib.suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        return int(status.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e6
    return 0.0


def kill_descendants(group_ids: set[int], marker_prefix: str) -> None:
    """Kill the process groups and, on Linux, the marked processes that have left them."""
    for group_id in group_ids:
        with contextlib.suppress(OSError):
            os.killpg(group_id, signal.SIGKILL)
    marker = os.fsencode(f"{MARKER_VARIABLE}={marker_prefix}")
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker in (path / "environ").read_bytes():
                os.kill(int(path.name), signal.SIGKILL)


class Reaper:
    """A process that cleans up when its standard input closes, as it does on `kill -9` too.

    It kills the registered groups and all that is marked with a path in `directory`,
    then deletes `directory`.
    """

    def __init__(self, directory: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, __file__, directory], stdin=subprocess.PIPE, start_new_session=True
        )

    def toggle_group(self, group_id: int) -> None:
        """Register a group, or unregister it before its ID can be reused."""
        assert self.process.stdin is not None
        os.write(self.process.stdin.fileno(), b"%d\n" % group_id)

    def close(self) -> None:
        self.process.communicate()


def main() -> None:
    group_ids: set[int] = set()
    for line in sys.stdin:
        group_ids ^= {int(line)}
    kill_descendants(group_ids, os.path.join(sys.argv[1], ""))
    shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()

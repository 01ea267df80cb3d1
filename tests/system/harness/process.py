"""A program in the background."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path


def _read(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


class Process:
    """A Popen in its own process group. Output goes to files, so it never blocks on a pipe."""

    def __init__(self, argv, **options):
        self._output = tempfile.TemporaryFile()
        self._errors = tempfile.TemporaryFile()
        defaults = {"stdin": subprocess.DEVNULL, "stdout": self._output, "stderr": self._errors}
        self._popen = subprocess.Popen([str(word) for word in argv], start_new_session=True,
                                       **{**defaults, **options})

    def __getattr__(self, name):
        return getattr(self._popen, name)

    @property
    def output(self):
        """Standard output so far, as bytes."""
        return _read(self._output)

    @property
    def errors(self):
        """Standard error so far, as text."""
        return _read(self._errors).decode(errors="replace")

    def finish(self, status=0, timeout=30):
        """Waits for it to exit with that status, and returns its output."""
        assert self.wait(timeout) == status, f"{self.args} gave {self.returncode}: {self.errors}"
        return self.output

    def stop(self):
        """Kills it and its children."""
        # Once it has been waited for, its id may be another process's.
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def close(self):
        self.stop()
        for file in (self._output, self._errors, self.stdin, self.stdout, self.stderr):
            if file:
                with contextlib.suppress(BrokenPipeError):
                    file.close()


def memory_kib(pid, field="VmRSS"):
    """One figure of /proc/PID/status; VmHWM is the peak of VmRSS."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))

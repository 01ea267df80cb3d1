"""Runs a program as a user at a terminal does."""

import contextlib
import os
import pty
import select


def run_on_terminal(host, *argv, streams=("stdout", "stderr"), status=0, **options):
    """Returns what the program wrote to the terminal."""
    screen, device = pty.openpty()
    shown = b""
    options["env"] = {"TERM": "xterm", "NO_COLOR": "", **options.get("env", {})}
    try:
        process = host.start(*argv, **{stream: device for stream in streams}, **options)
        os.close(device)
        # Reading gives EIO once the program has gone.
        with contextlib.suppress(OSError):
            while select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 65536)
    finally:
        os.close(screen)
    assert process.wait(10) == status, shown
    return shown.decode()

"""libttp's errors as exceptions."""

import errno
from typing import TYPE_CHECKING

from ._library import lib

if TYPE_CHECKING:
    from ._addresses import Address


class Error(OSError):
    """A failure that libttp reports. ttp.h explains each errno."""

    peer: "Address | None" = None
    """The address that a failed call on an endpoint is about, if any."""
    rank: int | None = None
    """The rank that a group's error is about, or that a timeout was waiting for, if any."""


class Timeout(Error, TimeoutError):
    """The time allowed has run out."""


class Disconnected(Error, ConnectionError):
    """The peer, its node or our own daemon is not there, or cannot be reached."""


class TooLong(Error):
    """The message does not fit. One that was to be received stays for a larger buffer."""

    size: int = 0


_KINDS: dict[int, type[Error]] = {
    errno.EAGAIN: Timeout,
    errno.ETIMEDOUT: Timeout,
    errno.EMSGSIZE: TooLong,
    **dict.fromkeys([errno.ENOTCONN, errno.ENETRESET, errno.ECONNREFUSED, errno.EPIPE,
                     errno.EHOSTDOWN, errno.ECONNRESET, errno.EHOSTUNREACH, errno.EACCES,
                     errno.ECOMM], Disconnected),
}


def failure(result: int, text: str = "", peer: "Address | None" = None) -> Error:
    error = _KINDS.get(-result, Error)(-result, text or lib.ttp_strerror(result).decode())
    error.peer = peer
    return error


def check(result: int, peer: "Address | None" = None) -> int:
    if result < 0:
        raise failure(result, peer=peer)
    return result

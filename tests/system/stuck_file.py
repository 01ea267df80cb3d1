"""Usage: stuck_file.py FILE PID. Mounts a FUSE file there, which the process PID can never close.

Run it in a mount namespace of its own. Whoever waits is let go when this is killed.
"""

import ctypes
import errno
import os
import struct
import sys

OPEN, RELEASE, FLUSH, INIT, INTERRUPT = 14, 18, 25, 26, 36
ANSWERS = {INIT: struct.pack("=4I2HI", 7, 19, 0, 0, 1, 1, 4096), OPEN: bytes(16), FLUSH: b"",
           RELEASE: b""}

path, pid = sys.argv[1:]
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=100000,user_id=0,group_id=0,allow_other".encode()
assert ctypes.CDLL(None).mount(b"stuck", path.encode(), b"fuse", ctypes.c_ulong(0), options) == 0
print("mounted", flush=True)
while True:
    _, opcode, unique, _, _, _, thread = struct.unpack_from("=IIQQIII", os.read(device, 1 << 17))
    if opcode == INTERRUPT or opcode == FLUSH and os.path.exists(f"/proc/{pid}/task/{thread}"):
        continue
    body, error = (ANSWERS[opcode], 0) if opcode in ANSWERS else (b"", -errno.ENOSYS)
    os.write(device, struct.pack("=IiQ", 16 + len(body), error, unique) + body)

"""Reads sealed frames as docs/protocol.md and docs/security.md say, with none of ttpd's code."""

import json
import struct
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

PACKET, HEADER, SEALED = 42, 18, 0x80
OPEN_ACK, DATA, DATA_ACK_NOW = 1, 16, 17
ON_CONNECTIONS = {16, 17, 18, 19, 24, 25}


def secrets_of(key_file):
    return {entry["id"]: bytes.fromhex(entry["secret"])
            for entry in json.loads(Path(key_file).read_text())["secrets"]}


def opcode(frame):
    return frame[PACKET] & 0x3f


class Reader:
    """Follows the openings in untagged raw frames."""

    def __init__(self, secrets):
        self.secrets = secrets
        self.keys = []
        self._connections = {}

    def _derive(self, label, secret_id, salt, context):
        info = b"ttp-fabric 1 " + label + struct.pack(">I", secret_id) + context
        self.keys.append(HKDF(SHA256(), 32, salt, info).derive(self.secrets[secret_id]))
        return AESGCM(self.keys[-1])

    def body(self, frame):
        """Fails unless the frame is authentic."""
        source, destination = frame[34:37], frame[37:40]
        packet = frame[PACKET:34 + int.from_bytes(frame[40:42], "big")]
        header, rest = packet[:HEADER], packet[HEADER:]
        nonce = b"\0" + destination + bytes(4) + header[6:10]
        direction = source + destination + header[1:2]
        assert header[0] & SEALED
        if opcode(frame) in ON_CONNECTIONS:
            tag = int.from_bytes(header[2:6], "big")
            return self._connections[direction, tag].decrypt(nonce, rest, header)

        secret_id, salt, tag = struct.unpack(">I16s16s", rest[-36:])
        key = self._derive(b"control", secret_id, salt, source)
        body = key.decrypt(nonce, rest[:-36] + tag, header)
        if opcode(frame) == OPEN_ACK:
            own, echo, randoms = struct.unpack(">16xII32s", body)
            self._connections[direction, own ^ echo] = self._derive(b"connection", secret_id,
                                                                    randoms, direction)
        return body

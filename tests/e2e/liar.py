#!/usr/bin/python3
"""Stands in for a local agent, and tells the lie that LIE names.

Field numbers are those of proto/wire.proto.
"""

import itertools
import os
import socket
import struct
import sys
import time
import zlib
from pathlib import Path

import lz4.block

CONTROL, SAMPLES, STDIO, FILES = range(4)
HELLO, STARTED, BATCH, END, START, FETCH, CHUNK, HEADER, DOWNLOAD = 1, 2, 3, 4, 5, 10, 12, 13, 16
PROCESS, THREAD, FORK, MAP = 0, 1, 2, 6
PID, CODE_ADDR = 7, 0x10000


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields):
    """From pairs of a field's number and an integer or bytes."""
    return b"".join(
        (
            varint(number << 3) + varint(value)
            if isinstance(value, int)
            else varint(number << 3 | 2) + varint(len(value)) + value
        )
        for number, value in fields
    )


def event(kind, *fields, pid=PID):
    return 3, message((1, kind), (4, pid), (5, pid), (6, b"liar"), *fields)


def mapping(index, file=0):
    return event(MAP, (9, CODE_ADDR + 0x2000 * index), (10, 0x1000), (12, file))


def columns(count, task, kernel=b"", registers=b"", stack=b"", literals=b""):
    parts = task, bytes(count), kernel, registers, stack, literals
    return (4, count), (6, 10**6), *((5, part) for part in parts)


def sample_in(path, identity=b"\1" * 20, offset=0):
    """The fields of a batch with one sample, at the start of a file's only mapping."""
    file = 2, message((1, 1), (2, path), (3, identity))
    place = event(MAP, (9, CODE_ADDR), (10, 0x1000), (11, offset), (12, 1))
    registers = bytes([0, 8 << 2, 0, 2])
    return (
        file,
        place,
        *columns(1, bytes([0x45, 2 * PID]), b"", registers, b"\2", varint(2 * CODE_ADDR)),
    )


class Link:
    def __init__(self, fd):
        self.socket = socket.socket(fileno=fd)
        self.socket.setblocking(True)
        self.input = self.socket.makefile("rb")
        self.sequences = [itertools.count() for _ in range(4)]
        self.heard = b""

    def send(self, stream, kind, content):
        raw = message((kind, content))
        block = lz4.block.compress(raw, store_size=False)
        rest = struct.pack("<BIII", stream, next(self.sequences[stream]), len(raw), len(block))
        rest += block
        self.socket.sendall(b"\xf5SND" + struct.pack("<I", zlib.crc32(rest)) + rest)

    def batch(self, *fields):
        self.send(SAMPLES, BATCH, message(*fields))

    def await_packet(self, kind):
        """Or the end of the link."""
        while head := self.input.read(21):
            raw_size, size = struct.unpack("<II", head[13:])
            raw = size and lz4.block.decompress(self.input.read(size), raw_size)
            self.heard += raw or b""
            if raw and raw[0] >> 3 == kind:
                return


def forks(link):
    link.batch(*map(mapping, range(60000)))
    link.batch(*(event(FORK, (7, PID), pid=pid) for pid in range(100, 20000)))


def mappings(link):
    link.batch(*map(mapping, range(70000)))


def threads(link):
    batch = message(*[event(FORK, (7, PID))] * 200000)
    for _ in range(50):
        link.send(SAMPLES, BATCH, batch)


def samples(link):
    count = 3 * 10**6
    batch = message(*columns(count, b"\4" + bytes(count - 1)))
    for _ in range(100):
        link.send(SAMPLES, BATCH, batch)


def stacks(link):
    """Each has 256 kernel frames at new addresses."""
    count = 10000
    kernel, literals = (varint(256) + bytes(256)) * count, b"\2" * 256 * count
    batch = message(*columns(count, b"\x0c" * count, kernel, literals=literals))
    for _ in range(100):
        link.send(SAMPLES, BATCH, batch)


def endless_binary(link):
    link.batch(*sample_in(b"/endless"))
    link.await_packet(FETCH)
    for _ in range(300):
        link.send(FILES, CHUNK, message((1, bytes(4 << 20))))


def binary(link):
    path = Path(os.environ["LIE_PATH"])
    link.batch(*sample_in(b"/given", bytes.fromhex(os.environ["LIE_ID"]), 0x1100))
    link.await_packet(FETCH)
    link.send(FILES, CHUNK, message((1, path.read_bytes()), (2, 1)))


def flood(link):
    for _ in range(100):
        link.batch((15, os.urandom(1 << 20)))


def paths(link):
    """Offers files for LIE_PATH, and asks for the one that is there."""
    secret = os.environ["LIE_PATH"].encode()
    climb = b"../" * 20 + secret + b".planted"
    link.send(CONTROL, DOWNLOAD, secret)
    link.send(CONTROL, FETCH, 1)
    link.batch((2, message((1, 2), (2, secret), (3, climb[-20:]))), mapping(1, 2))
    link.batch(*sample_in(climb, b"../../../planted"), event(THREAD, (6, climb)))
    link.await_packet(FETCH)
    link.send(FILES, CHUNK, message((1, Path("/bin/true").read_bytes()), (2, 1), (4, climb)))


def header(link):
    link.send(SAMPLES, HEADER, message((1, 1), (8, b"/")))


def main():
    link = Link(int(sys.argv[2]))
    link.send(
        SAMPLES, HELLO, message((1, 2), (2, b"x86_64"), (3, b"../../host"), (10, 2**64 - 1))
    )
    link.await_packet(START)
    link.send(SAMPLES, STARTED, message((1, time.monotonic_ns()), (3, b"perf"), (4, 10**6)))
    link.batch((1, 1), event(PROCESS), event(THREAD))
    try:
        globals()[os.environ["LIE"]](link)
        link.send(SAMPLES, END, message((1, time.monotonic_ns())))
        link.await_packet(None)
    except ConnectionError:
        pass
    Path("heard").write_bytes(link.heard)


if __name__ == "__main__":
    main()

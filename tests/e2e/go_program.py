"""Writes a tiny ELF file with Go's table of functions, in the layout of any release.

Its one function, main.work, has 64 bytes. Those from 16 to 32 are main.inner, inlined at byte 8.
"""

import struct

MAGICS = {2: 0xFFFFFFFB, 16: 0xFFFFFFFA, 18: 0xFFFFFFF0, 20: 0xFFFFFFF1}
BASE = 0x10000
NOTE, TEXT, INLINES, MODULE, TABLE = (BASE + offset for offset in (176, 192, 256, 288, 672))
NAMES = b"\0main.work\0main.inner\0"
WORK, INNER = 1, 11
FILES = b"\0main.go\0"
# Pairs of a change, with its sign in the lowest bit, and a length. They start from -1.
SIZES, FILE_NUMBERS, LINES, INLINE_INDEXES = 1, 4, 7, 14
VALUES = bytes([0, 2, 64, 0, 4, 64, 0, 22, 16, 20, 16, 19, 32, 0, 0, 16, 2, 16, 1, 32, 0])


def function(release, names, values):
    start = struct.pack("<I", 0) if release >= 18 else struct.pack("<Q", TEXT)
    tables = (values + SIZES, values + FILE_NUMBERS, values + LINES)
    slots = 5 if release == 2 else 4
    record = start + struct.pack("<I8x4I", names + WORK, *tables, 3)
    record += bytes(4 * (release >= 16) + 4 * (release >= 20))
    record += struct.pack("<3xB8xI", slots, values + INLINE_INDEXES)
    if release >= 18:
        return record + struct.pack("<4i", -1, -1, -1, 0)
    return record + bytes(-len(record) % 8 + 8 * (slots - 1)) + struct.pack("<Q", INLINES)


def table(release):
    """With the offset that names are counted from."""
    head = struct.pack("<I2xBBQ", MAGICS[release], 1, 8, 1)
    names, units, files, values, index = 72, 96, 104, 120, 144
    parts = b"".join(
        part.ljust(size, b"\0")
        for part, size in [(NAMES, 24), (struct.pack("<2I", 0, 1), 8), (FILES, 16), (VALUES, 24)]
    )
    if release == 2:
        head += struct.pack("<3QI", TEXT, index, TEXT + 64, units)
        parts = parts[:24] + struct.pack("<2I", 2, files + 1) + parts[32:]
        return head.ljust(names, b"\0") + parts + function(release, names, values), names
    head += struct.pack("<Q", 1) + struct.pack("<Q", TEXT) * (release >= 18)
    head += struct.pack("<5Q", names, units, files, values, index)
    starts = struct.pack("<3I12x", 0, 24, 64)
    if release == 16:
        starts = struct.pack("<3Q", TEXT, 24, TEXT + 64)
    return head.ljust(names, b"\0") + parts + starts + function(release, 0, 0), 0


def go_program(release, inlined_name=INNER, call_offset=8):
    """`release` is a key of MAGICS, such as 18 for Go 1.18."""
    functions, names = table(release)
    size = TABLE - BASE + len(functions)
    ident = b"\x7fELF\2\1\1"
    header = struct.pack("<16sHHIQQ12x3H6x", ident, 2, 62, 1, TEXT, 64, 64, 56, 2)
    header += struct.pack("<II6Q", 1, 5, 0, BASE, BASE, size, size, 8)
    header += struct.pack("<II6Q", 4, 4, NOTE - BASE, NOTE, NOTE, 16, 16, 4)
    note = struct.pack("<3I4s", 4, 0, 4, b"Go")
    call_layout = "<4xII20x" if release >= 20 else "<12xII12x"
    call = struct.pack(call_layout, names + inlined_name, call_offset)
    module = struct.pack("<Q168xQ120xQ72x", TABLE, TEXT, INLINES)
    return header + note + b"\xc3" * 64 + call + module + functions

"""Seeds for what the agent reads of a process: a file's unwind tables, and its memory."""

import struct
import subprocess

LIBRARY = b"""
int outer(int (*call)(char *), int n) { char bytes[n]; return call(bytes) ? call(bytes + 1) : n; }
int inner(int (*call)(char *)) { char bytes[999]; return call ? call(bytes) + call(0) : 0; }
__asm__("root: .cfi_startproc; .cfi_undefined rip; .fill 40, 1, 0x90; .cfi_endproc");
"""


def walk(directory):
    small = "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro,--hash-style=gnu"
    command = ["cc", "-xc", "-O2", "-s", "-shared", "-nostdlib", small, "-o", directory / "small"]
    subprocess.run([*command, "-"], input=LIBRARY, check=True)
    library = (directory / "small").read_bytes()
    # The second half is the stack.
    yield library + b"".join(struct.pack("<Q", i * 13 % 900) for i in range(len(library) // 8))


def memory(words):
    image = bytearray(0x600)
    for addr, value in words.items():
        struct.pack_into("<Q", image, addr, value)
    return bytes(image)


def side():
    text = {0x308: 2, 0x310: 3, 0x320: 0x64, 0x330: 0x636261}
    lines = {0x390: 8, 0x3A0: 0x0102D80102F00080}
    code = {0x160: 0x200, 0x200: 1, 0x208: 1, 0x210: 20, **text, **lines}
    stack = {0x500: 0x2BA, 0x508: 0x400010}
    new = {0x78: 0x100, 0x108: 0x140, 0x178: 0x2BA, 0x270: 0x300, 0x280: 0x300, 0x288: 0x380}
    yield memory({0: 3, **code, **stack, **new})
    old = {0x58: 0x140, 0x230: 0x380, 0x268: 0x300, 0x270: 0x300, 0x278: 0x380}
    for version in range(3):
        yield memory({0: version, **code, **stack, **old})
    goroutine = {0x108: 0x600, 0x130: 0x200, 0x138: 0x500, 0x160: 0x520, 0x168: 0x510}
    frames = {0x520: 0x540, 0x528: 0x400010, 0x548: 0x400020}
    yield memory({0x20: 0x100, 0x28: 0x100, 0x200: 0x300, 0x308: 0x80, **goroutine, **frames})

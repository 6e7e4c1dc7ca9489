"""bursts.py SECONDS: wakes every millisecond, and runs three functions for about 0.2 ms in all, as
a service does. It prints its PID, and at the end each function's CPU time."""

import hashlib
import os
import sys
import time

DATA = b"x" * 100000


def first():
    for i in range(3000):
        i * i


def second():
    for i in range(1000):
        i * i


def hashes():
    hashlib.sha256(DATA).digest()


print(os.getpid(), flush=True)
used = dict.fromkeys([first, second, hashes], 0)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    for function in used:
        start = time.thread_time()
        function()
        used[function] += time.thread_time() - start
    time.sleep(0.001)
print(*used.values())

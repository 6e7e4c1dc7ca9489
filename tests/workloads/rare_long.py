"""One line makes many brief calls, and now and then a long one. Prints the long ones' CPU time."""

import time
import zlib

DATA = bytes(20_000_000)


def call(function, data, count):
    start = time.thread_time()
    for _ in range(count):
        function(data)
    return time.thread_time() - start


used = 0
while time.process_time() < 1:
    for function, data, count in (id, b"", 1_000_000), (zlib.crc32, DATA, 1):
        seconds = call(function, data, count)
    used += seconds
print(used)

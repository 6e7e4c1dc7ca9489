"""brief_threads.py SECONDS [native]: starts a thread of about 0.5 ms for each request, as a simple
server does, and works a little between them. With `native`, the answer is an extension module's
work. It prints its PID, and at the end each function's CPU time."""

import decimal
import os
import sys
import threading
import time


def parse():
    for i in range(12000):
        i * i


def answer():
    if sys.argv[2:]:
        return decimal.Context(prec=150).ln(7)
    for i in range(4000):
        i * i


def tidy():
    for i in range(8000):
        i * i


def run(*functions):
    for function in functions:
        start = time.thread_time()
        function()
        used[function] += time.thread_time() - start


print(os.getpid(), flush=True)
used = dict.fromkeys([parse, answer, tidy], 0)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    thread = threading.Thread(target=run, args=(parse, answer))
    thread.start()
    thread.join()
    run(tidy)
print(*used.values())

"""sleeper.py: sleeps for over 3 s at a time, and then works for 4 ms in `burst`."""

import time


def burst():
    end = time.thread_time() + 0.004
    while time.thread_time() < end:
        for i in range(1000):
            i * i


def first():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        pass


first()
for _ in range(4):
    time.sleep(3.2)
    burst()

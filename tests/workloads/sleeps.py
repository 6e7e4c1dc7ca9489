"""sleeps.py STYLE SETTLE_MS...: a loop of 50 cycles of 20 ms, in which every wait is a time.sleep.

Each cycle sleeps for the SETTLE_MS, and cycle 30 for 70 ms more. STYLE says how it then waits for
the next: until a point of a grid, for the rest of the period, for a constant time, or at random.
"""

import random
import sys
import time

PERIOD_S = 0.02
style, settles_s = sys.argv[1], [float(word) / 1000 for word in sys.argv[2:]]


def pause(seconds):
    time.sleep(max(seconds, 0))


for _ in range(100):  # Python makes a call in another way once it has made it a few times
    pause(0)
due = time.monotonic()
left_s = PERIOD_S
for cycle in range(50):
    pause(left_s)
    begin = time.monotonic()
    for seconds in settles_s + [0.07] * (cycle == 30 and style != "random"):
        pause(seconds)
    while style != "constant" and time.monotonic() < begin + cycle % 7 * 0.0015:
        pass
    now = time.monotonic()
    due += PERIOD_S * (1 + (now - due) // PERIOD_S if cycle else 2)
    left_s = {
        "grid": due - now,
        "rest": (begin - now) % PERIOD_S,
        "constant": PERIOD_S - sum(settles_s),
        "random": random.uniform(0.005, 0.025),
    }[style]

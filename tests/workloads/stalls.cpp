// stalls CALL CYCLES NUMBER...: a 20 ms loop that keeps to fixed times, and sleeps for 150 ms more
// in the cycles of those numbers. CALL is "absolute", or "until", which makes no call while it is
// behind.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "burn.h"

using namespace std::chrono;

__attribute__((noinline)) static void stall()
{
    std::this_thread::sleep_for(150ms);
}

int main(int argc, char **argv)
{
    // Until its pages are touched, they cut the copy of the stack short.
    volatile char log[20000];
    auto due = steady_clock::now();
    for (int cycle = 0, next = 3; cycle < std::strtol(argv[2], nullptr, 10); cycle++) {
        due += 20ms;
        long long due_ns = nanoseconds(due.time_since_epoch()).count();
        timespec time = {time_t(due_ns / 1000000000), long(due_ns % 1000000000)};
        if (std::strcmp(argv[1], "until") == 0)
            std::this_thread::sleep_until(due);
        else
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr);
        BURN(0.001, 1000);
        for (size_t i = 0; i < sizeof log; i += 1000)
            log[i] = 1;
        if (next < argc && std::strtol(argv[next], nullptr, 10) == cycle) {
            stall();
            next++;
        }
    }
    return 0;
}

// crossing SECONDS MS: `first` and `second` take turns to call one C function, which goes on to
// `for_first` for MS or to `for_second` for twice that. Then C calls `back`, which runs for MS.
// Last, `many` calls `brief` again and again for MS. A call of `brief` takes microseconds.
package main

/*
#include <time.h>

static void burn(long ms)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < ms * 1000000);
}

static volatile int after;
static __attribute__((noinline)) void for_first(long ms) { burn(ms); after = 1; }
static __attribute__((noinline)) void for_second(long ms) { burn(2 * ms); after = 2; }
static void work(int which, long ms) { if (which) for_second(ms); else for_first(ms); }
static __attribute__((noinline)) void brief(void) { for (volatile int i = 0; i < 2000; i++); }
extern void back(void);
static void call_back(void) { back(); }
*/
import "C"

import (
	"os"
	"strconv"
	"time"
)

var sink, ms int

//export back
func back() {
	for start := time.Now(); time.Since(start) < time.Duration(ms)*time.Millisecond; {
		for i := 0; i < 50000; i++ {
			sink += i
		}
	}
}

//go:noinline
func first() { C.work(0, C.long(ms)) }

//go:noinline
func second() { C.work(1, C.long(ms)) }

//go:noinline
func third() { C.call_back() }

//go:noinline
func many() {
	for start := time.Now(); time.Since(start) < time.Duration(ms)*time.Millisecond; {
		C.brief()
	}
}

func main() {
	ms, _ = strconv.Atoi(os.Args[2])
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		first()
		second()
		third()
		many()
	}
}

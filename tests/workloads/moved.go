// moved SECONDS: calls C in turn from below a small frame and from below a large one, each time
// after the goroutine's stack has moved.
package main

/*
#include <time.h>

static __attribute__((noinline)) void burn(void)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}
*/
import "C"

import (
	"os"
	"strconv"
	"time"
)

//go:noinline
func grow(depth int) byte {
	var bytes [512]byte
	if depth > 0 {
		bytes[depth] = grow(depth - 1)
	}
	return bytes[depth/2]
}

//go:noinline
func inner() {
	grow(100)
	C.burn()
}

//go:noinline
func small() { inner() }

//go:noinline
func large(at int) byte {
	var bytes [5000]byte
	bytes[at] = 1
	inner()
	return bytes[at/2]
}

func both(done chan bool, isLarge bool) {
	if isLarge {
		large(len(os.Args))
	} else {
		small()
	}
	done <- true
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	done := make(chan bool)
	for start, i := time.Now(), 0; time.Since(start).Seconds() < seconds; i++ {
		go both(done, i%2 == 1)
		<-done
	}
}

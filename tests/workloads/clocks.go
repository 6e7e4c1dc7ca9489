// clocks ROUNDS: `wall` and `elapsed` take turns to read the clock, which Go does on its system
// stack. `collects` has the runtime read it while already on that stack.
package main

import (
	"os"
	"runtime"
	"strconv"
	"time"
)

var start = time.Now()

//go:noinline
func wall() {
	for i := 0; i < 100; i++ {
		time.Now()
	}
}

//go:noinline
func elapsed() {
	for i := 0; i < 100; i++ {
		time.Since(start)
	}
}

//go:noinline
func collects() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}

func main() {
	for rounds, _ := strconv.Atoi(os.Args[1]); rounds > 0; rounds-- {
		wall()
		elapsed()
		collects()
	}
}

// split SECONDS [PROFILE]: spends 60, 30 and 10 percent of that CPU time in three functions that take turns
// every few milliseconds. With PROFILE, it also writes Go's own profile there.
package main

import (
	"os"
	"runtime/pprof"
	"strconv"
	"syscall"
)

var sink uint32

func mix(value uint32) uint32 {
	for i := 0; i < 1000; i++ {
		value = value*33 + uint32(i) // MIXING
	}
	return value
}

//go:noinline
func sixty() {
	for i := 0; i < 1800; i++ {
		sink = mix(sink)
	}
}

//go:noinline
func thirty() {
	for i := 0; i < 900; i++ {
		sink = mix(sink)
	}
}

//go:noinline
func ten() {
	for i := 0; i < 300; i++ {
		sink = mix(sink)
	}
}

func usedSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	if len(os.Args) > 2 {
		file, _ := os.Create(os.Args[2])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	for usedSeconds() < seconds {
		sixty()
		thirty()
		ten()
	}
}

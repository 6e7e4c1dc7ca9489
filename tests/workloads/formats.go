// formats FILE PROFILE: formats that Go source again and again for 20 s, under Go's own profiler.
package main

import (
	"go/format"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

func main() {
	source, _ := os.ReadFile(os.Args[1])
	file, _ := os.Create(os.Args[2])
	// The usual 100 Hz would scatter by a point.
	runtime.SetCPUProfileRate(250)
	pprof.StartCPUProfile(file)
	defer pprof.StopCPUProfile()
	for start := time.Now(); time.Since(start) < 20*time.Second; {
		format.Source(source)
	}
}

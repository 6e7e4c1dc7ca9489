// switches ROUNDS: `traces` and `dumps` take turns every few microseconds, first on a new
// thread and then on the main one. The runtime does the work of both on its system stack.
package main

import (
	"os"
	"runtime"
	"strconv"
)

//go:noinline
func traces(addrs []uintptr) {
	for i := 0; i < 8; i++ {
		runtime.Callers(0, addrs)
	}
}

//go:noinline
func dumps(text []byte) { runtime.Stack(text, false) }

func work(rounds int, done chan bool) {
	runtime.LockOSThread()
	addrs, text := make([]uintptr, 16), make([]byte, 1024)
	for i := 0; i < rounds; i++ {
		traces(addrs)
		dumps(text)
	}
	done <- true
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	done := make(chan bool)
	runtime.LockOSThread()
	go work(rounds, done)
	<-done
	work(rounds, make(chan bool, 1))
}

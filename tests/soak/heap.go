// Package soak keeps a provisioner and a role under churn, API server kills and
// bad subscribers. They must stay equal to the cluster, in flat memory.
package soak

// #include <malloc.h>
import "C"

// nativeHeap returns the bytes that malloc has handed out, which is where the
// core lives. Unlike resident memory, it shows a leak of a few bytes per event.
func nativeHeap() int {
	info := C.mallinfo2()
	return int(info.uordblks + info.hblkhd)
}

// leakNative lets a test show that nativeHeap notices. Test files cannot use cgo.
func leakNative(bytes int) { C.malloc(C.size_t(bytes)) }

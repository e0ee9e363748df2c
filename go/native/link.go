package native

// A release replaces this file with release/link.go.in, which picks among its archives.

// #cgo LDFLAGS: -L${SRCDIR} -l:libnswatch.a -lm -ldl -lpthread
import "C"

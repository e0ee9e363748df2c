// Package native opens nswatch managers. It links the Rust core through cgo,
// and only translates between that and the types of package nswatch.
//
// It needs libnswatch.a, in this directory or in one that CGO_LDFLAGS names
// with -L. `make build` and `make install` put it here.
package native

//go:build !cgo

package native

// Go turns cgo off silently when it finds no C compiler. A manager that could
// not watch would lose every tenant, so the build stops here instead.
const _ int = "nswatch/native needs cgo: install a C compiler, and build with CGO_ENABLED=1"

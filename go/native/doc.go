// Package native opens nswatch managers. It links the Rust core through cgo,
// and only translates between that and the types of package nswatch.
//
// The module of a release has an archive of the core for amd64 and arm64, and
// picks by GOARCH. With musl, as on Alpine, build with -tags musl. From source,
// it needs libnswatch.a in this directory, where `make build` puts it, or in one
// that CGO_LDFLAGS names with -L.
package native

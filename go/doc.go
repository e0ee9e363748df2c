// Package nswatch holds the types and interfaces of nswatch, which follows the
// namespaces labelled fission.io/managed=true and tells subscribers of them.
//
// It uses no cgo, so a program that needs only these types never links Rust.
// Package nswatch/native opens a manager on a cluster, and nswatch/nswatchtest
// opens one for tests.
package nswatch

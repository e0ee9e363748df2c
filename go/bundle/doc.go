// Package bundle is what a fission-bundle runs once nswatch-port has edited it:
// one manager per process, informers that follow its tenants, and the clean-up
// when one leaves.
//
// It is meant for the glue that nswatch-port writes, which is copied and updated
// together with it, so it is not part of the stable API. Other programs want
// nswatch/informers.
//
// It uses no cgo and knows none of Fission's types, because Fission's CLI,
// fetcher and builder import it too.
package bundle

// Package bundle is what a fission-bundle runs once nswatch-port has edited it:
// one manager per process, informers that follow its tenants, and the clean-up
// when one leaves.
//
// Only the glue that nswatch-port writes should call it. The two are copied into
// a checkout together, so its API may change from one release to the next.
//
// It uses no cgo and knows none of Fission's types, because Fission's CLI,
// fetcher and builder import it too.
package bundle

// Package bundle is the runtime that every role of a ported Fission has: one manager,
// informers that follow its tenants, the confirmation of each tenant, and status. What
// only some roles do is in the packages below it, which add Hooks. Package roles puts a
// process together from them.
//
// All of them are meant for the glue that nswatch-port writes, which is copied and updated
// together with them, so they are not part of the stable API. Other programs want
// nswatch/informers.
//
// They use no cgo and know none of Fission's types, because Fission's CLI, fetcher and
// builder import them too.
package bundle

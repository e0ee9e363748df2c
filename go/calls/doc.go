// Package calls puts a manager's decisions about calls behind net/http. Handler
// admits, limits and counts the calls that a router takes, TriggerClient makes
// those of a trigger role, and Drain stops a router without losing one.
//
// What they enforce comes from the chart, and is off by default. This package
// uses no cgo.
package calls

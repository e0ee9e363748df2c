// Package e2e runs a ported Fission on real pods, through Fission's own chart.
// `make e2e` starts it, and docs/testing.md describes it.
package e2e

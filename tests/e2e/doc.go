// Package e2e runs a ported fission-bundle against a real control plane, with a
// stand-in for the kubelet. `make e2e` starts it; docs/porting.md describes it.
package e2e

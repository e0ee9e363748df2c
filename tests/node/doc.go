// Package node tests the chart, a separate provisioner and the command on real
// pods. It needs no Fission build, and skips where tools/node cannot run.
package node

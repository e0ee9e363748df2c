package cluster

var Output = output

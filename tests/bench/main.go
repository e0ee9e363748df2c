// Bench measures nswatch beside its peers in one run, and prints the ratios.
//
//	go run ./bench [-burst-tenants N] [-reset-tenants N] [reads] [admit] [scale] [burst] [latency] [restart] [sync] [reset]
//
// A missed target is printed, not failed: times are no test.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"nswatch-tests/internal/cluster"
)

type bench struct {
	ctx   context.Context
	plane *cluster.Cluster
	// kubeconfig is the router's, so every contender has the rights that we ship.
	kubeconfig string
	tenants    int
}

var (
	burstTenants = flag.Int("burst-tenants", 1000, "how many tenants the measure burst labels at once")
	resetTenants = flag.Int("reset-tenants", tenants, "how many tenants the measure reset follows")
)

var measures = []struct {
	name        string
	sharedPlane bool
	run         func(*bench)
}{
	{"reads", false, (*bench).reads},
	{"admit", false, (*bench).admit},
	{"scale", false, (*bench).scale},
	{"burst", false, (*bench).burst},
	{"latency", true, (*bench).latency},
	{"restart", true, (*bench).restart},
	{"sync", true, (*bench).firstSync},
	{"reset", true, (*bench).reset},
}

func main() {
	log.SetFlags(0)
	klog.SetLogger(logr.Discard())
	if len(os.Args) > 1 && os.Args[1] == probeCommand {
		probe(os.Args[2], os.Args[3], os.Args[4])
		return
	}
	flag.Parse()
	if *burstTenants < 1 || *resetTenants < 1 {
		log.Fatal("-burst-tenants and -reset-tenants must be at least 1")
	}
	wanted := flag.Args()
	var names []string
	for _, measure := range measures {
		names = append(names, measure.name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no measure %q: choose from %v", name, names)
		}
	}

	b := &bench{ctx: context.Background()}
	fmt.Printf(rowFormat, "measure", "nswatch", "peer", "ratio", "target")
	for _, measure := range measures {
		if len(wanted) > 0 && !slices.Contains(wanted, measure.name) {
			continue
		}
		if measure.sharedPlane && b.plane == nil {
			b.plane = must(cluster.Start(cluster.Options{}))
			defer func() { check(b.plane.Close()) }()
			check(b.plane.InstallChart(b.ctx, nil))
			b.kubeconfig = must(b.plane.ServiceAccountKubeconfig(b.ctx, "fission", "fission-router"))
		}
		measure.run(b)
	}
}

// check panics, so that deferred clean-ups run.
func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

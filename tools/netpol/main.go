// Netpol enforces NetworkPolicies on tools/node, with kube-router's controller. It rewrites the
// iptables of the network namespace that it runs in, so only the node starts it.
package main

import (
	"log"
	"os"
	"slices"
	"sync"

	"github.com/cloudnativelabs/kube-router/v2/pkg/controllers/netpol"
	"github.com/cloudnativelabs/kube-router/v2/pkg/healthcheck"
	"github.com/cloudnativelabs/kube-router/v2/pkg/options"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The controller writes every rule anew at each change. Showing it only the policies of namespaces
// that have pods changes no verdict, and keeps that quick beside hundreds of empty tenants.
type filteredInformer struct {
	cache.SharedIndexInformer
	keep func(any) bool
}

type filteredIndexer struct {
	cache.Indexer
	keep func(any) bool
}

func (f filteredInformer) GetIndexer() cache.Indexer {
	return filteredIndexer{f.SharedIndexInformer.GetIndexer(), f.keep}
}

func (f filteredIndexer) List() []any {
	return slices.DeleteFunc(f.Indexer.List(), func(object any) bool { return !f.keep(object) })
}

func main() {
	if os.Getenv("NSWATCH_NODE") == "" || must(os.Hostname()) != "node" {
		log.Fatal("netpol runs only on tools/node, which starts it")
	}
	client := must(kubernetes.NewForConfig(must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))))
	config := options.NewKubeRouterConfig()
	config.EnableIPv4, config.HostnameOverride = true, "node"

	factory := informers.NewSharedInformerFactory(client, 0)
	pods, namespaces := factory.Core().V1().Pods().Informer(), factory.Core().V1().Namespaces().Informer()
	policies := factory.Networking().V1().NetworkPolicies().Informer()
	forever := make(chan struct{})
	factory.Start(forever)
	factory.WaitForCacheSync(forever)

	hasPods := func(object any) bool {
		name := must(cache.ParseObjectName(must(cache.DeletionHandlingMetaNamespaceKeyFunc(object))))
		if name.Namespace == "" {
			name.Namespace = name.Name
		}
		return len(must(pods.GetIndexer().IndexKeys(cache.NamespaceIndex, name.Namespace))) > 0
	}
	tables, sets, err := netpol.NewIPTablesHandlers(config)
	controller := must(netpol.NewNetworkPolicyController(client, config, pods, filteredInformer{policies, hasPods}, namespaces,
		&sync.Mutex{}, must(tables, err), sets))
	must(pods.AddEventHandler(controller.PodEventHandler))
	must(namespaces.AddEventHandler(cache.FilteringResourceEventHandler{FilterFunc: hasPods, Handler: controller.NamespaceEventHandler}))
	must(policies.AddEventHandler(cache.FilteringResourceEventHandler{FilterFunc: hasPods, Handler: controller.NetworkPolicyEventHandler}))

	heartbeats := make(chan *healthcheck.ControllerHeartbeat)
	go func() {
		for range heartbeats {
		}
	}()
	var running sync.WaitGroup
	running.Add(1)
	controller.Run(heartbeats, forever, &running)
}

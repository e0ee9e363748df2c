// Package manual holds the Go code that the manual shows, so that it is compiled.
package manual

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/archives"
	"nswatch/calls"
	"nswatch/informers"
	"nswatch/native"
	"nswatch/observe"
)

// Subscribe calls serve for each tenant, until ctx ends.
func Subscribe(ctx context.Context, config *rest.Config, serve func(context.Context, string) error) error {
	manager, err := native.Open(nswatch.Options{
		RESTConfig:      config,
		IgnoreEnv:       true,
		RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove,
	})
	if err != nil {
		return err
	}
	defer func() { _ = manager.Close() }()
	_, err = manager.Subscribe("router", nswatch.Funcs{
		// ctx ends when the tenant leaves. After an error, the call is repeated.
		AddFunc: func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
			return serve(ctx, tenant.Name)
		},
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// FollowPods tells a handler of the tenants' pods.
func FollowPods(ctx context.Context, tenants nswatch.NamespaceManager, client kubernetes.Interface, handler cache.ResourceEventHandler) error {
	scope := informers.Follow(tenants)
	factory := informers.NewSharedInformerFactoryForNamespaces(client, scope, informers.Options{})
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(handler)
	factory.Start(ctx.Done())
	return err
}

// FollowFromClientset runs an informer of one type of any generated clientset.
func FollowFromClientset(ctx context.Context, scope *informers.Scope, clientset any) error {
	source, err := informers.FromClientset(clientset, &corev1.Service{})
	if err != nil {
		return err
	}
	go informers.New(scope, source, &corev1.Service{}, informers.Options{}).RunWithContext(ctx)
	return nil
}

// Route admits and counts one call, and passes it on.
func Route(manager nswatch.NamespaceManager, annotations map[string]string, proxy http.Handler, w http.ResponseWriter, r *http.Request) {
	target := calls.Target{Tenant: "acme", Function: "hello", Public: calls.IsPublic(annotations)}
	calls.Handler(manager.(nswatch.CallAdmitter), target, proxy).ServeHTTP(w, r)
}

// TriggerClient returns the client for a trigger's calls.
func TriggerClient(manager nswatch.NamespaceManager, client *http.Client) *http.Client {
	client = calls.TriggerClient(manager.(nswatch.TriggerCallPreparer), client)
	return client
}

// Bill stores the billing events.
func Bill(manager nswatch.NamespaceManager, store func(context.Context, []nswatch.BillingEvent) error) error {
	biller := manager.(nswatch.Biller)
	err := biller.SetBillingCallback(func(ctx context.Context, batch []nswatch.BillingEvent) error {
		return store(ctx, batch) // Skip each ID that you already have.
	})
	return err
}

// Serve runs a router's server until a signal, and loses no call or billing event then.
func Serve(signalled context.Context, manager nswatch.NamespaceManager, server *http.Server) error {
	biller := manager.(nswatch.Biller)
	var drain calls.Drain
	drain.Add(server)
	go func() { _ = server.ListenAndServe() }()

	<-signalled.Done()
	forCalls, cancel := context.WithTimeout(context.Background(), 22*time.Second)
	defer cancel()
	forBilling, cancel := context.WithTimeout(context.Background(), 28*time.Second)
	defer cancel()
	return errors.Join(drain.Stop(forCalls, 5*time.Second), biller.FlushBilling(forBilling), manager.Close())
}

// Observe offers a manager's metrics and probes.
func Observe(manager nswatch.NamespaceManager, mux *http.ServeMux) {
	prometheus.MustRegister(observe.NewCollector(manager))
	mux.Handle("/nswatch/", observe.Handler(manager))
}

// GuardArchives lets each tenant use only its own archives.
func GuardArchives(ctx context.Context, restConfig *rest.Config, master, oldMaster []byte, store archives.Store, routes http.Handler) (http.Handler, error) {
	manager, err := native.Open(nswatch.Options{Role: nswatch.RoleStoragesvc})
	if err != nil {
		return nil, err
	}
	cluster, err := archives.NewCluster(restConfig)
	if err != nil {
		return nil, err
	}
	handler := archives.Wrap(ctx, archives.Config{
		ArchiveHost: nswatch.ArchiveHost{Master: master, OldMaster: oldMaster, IDPrefix: "/fission/fission-functions/"},
		Judge:       manager.(nswatch.ArchiveJudge),
		Cluster:     cluster,
		Store:       store, // It reads and writes small files beside the archives.
	}, routes)
	err = manager.(nswatch.FeatureAnnouncer).AnnounceFeature(nswatch.FeatureArchives)
	return handler, err
}

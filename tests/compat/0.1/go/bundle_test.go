package compat_test

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
)

// A map literal with a repeated constant key does not compile.
var _ = map[bool]text{false: "", bundle.AllTenants == "": bundle.AllTenants}

func _[T any](c bundle.Config, r *bundle.Runtime) {
	are[*error](&bundle.ErrNotTenant)
	are[*nswatch.Role](&c.Role)
	are[**rest.Config](&c.RESTConfig)
	are[**slog.Logger](&c.Logger)
	are[*func(nswatch.Options) (nswatch.NamespaceManager, error)](&c.Open)
	are[*prometheus.Registerer](&c.Metrics)
	are[*string](&c.HealthURL)
	are[*func(any) (bool, bool)](&c.Mounts)
	are[func(context.Context, bundle.Config) (*bundle.Runtime, error)](bundle.Start)
	are[func(context.Context, *bundle.Runtime) []T](bundle.Cached[T])
	are[func(context.Context, *bundle.Runtime, string, cache.ObjectName, func(context.Context) (T, error)) (T, error)](bundle.ColdStart[T])
	are[func(map[string]T, T)](bundle.Collapse[T])
	are[func(map[string]T, string) string](bundle.Key[T])
	are[func(cache.SharedIndexInformer, string) []any](r.BuilderPods)
	are[func(kubernetes.Interface, string, time.Duration) stock.SharedInformerFactory](r.Factory)
	are[func(any, runtime.Object, time.Duration, string) cache.SharedIndexInformer](r.Informer)
	are[func(context.Context, func() bool, func() (watch.Interface, error)) watch.Interface](r.PatientWatch)
	are[func(context.Context) ([]string, error)](r.TenantsWithWorkloads)
	are[func(context.Context)](r.WaitForCaches)
}

package main

import (
	"context"
	"log/slog"
	"net"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"nswatch"
	"nswatch/native"
)

// A contender follows the namespaces that a selector picks until ctx ends. It
// calls heard with true for each that comes, and with false for each that goes.
type contender func(ctx context.Context, kubeconfig, selector string, heard func(added bool))

var contenders = map[string]contender{"nswatch": followWithNSWatch, "informer": followWithInformer, "watch": followWithWatch}

func followWithNSWatch(ctx context.Context, kubeconfig, selector string, heard func(bool)) {
	say := func(added bool) nswatch.HandlerFunc {
		return func(context.Context, nswatch.NamespaceRecord) error {
			heard(added)
			return nil
		}
	}
	must(native.RunManagedNamespaceWatcher(ctx, nswatch.ManagedNamespaceWatcherConfig{
		Options:         nswatch.Options{Kubeconfig: kubeconfig, Selector: selector, IgnoreEnv: true, Logger: slog.New(slog.DiscardHandler)},
		RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove,
		Subscribers:     []nswatch.NamedSubscriber{{Name: "bench", Subscriber: nswatch.Funcs{AddFunc: say(true), RemoveFunc: say(false)}}},
	}))
}

// client speaks protobuf, which is client-go at its fastest.
func client(kubeconfig string) kubernetes.Interface {
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	// A dialer of its own keeps client-go from sharing a connection between contenders.
	config.Dial = (&net.Dialer{}).DialContext
	return must(kubernetes.NewForConfig(config))
}

func followWithInformer(ctx context.Context, kubeconfig, selector string, heard func(bool)) {
	informer := coreinformers.NewFilteredNamespaceInformer(client(kubeconfig), 0, cache.Indexers{}, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { heard(true) },
		DeleteFunc: func(any) { heard(false) },
	}))
	go informer.RunWithContext(ctx)
}

func followWithWatch(ctx context.Context, kubeconfig, selector string, heard func(bool)) {
	events := must(client(kubeconfig).CoreV1().Namespaces().Watch(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"}))
	go func() {
		for event := range events.ResultChan() {
			if _, isNamespace := event.Object.(*corev1.Namespace); isNamespace {
				heard(event.Type == watch.Added)
			}
		}
	}()
}

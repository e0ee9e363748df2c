//go:build cgo

package informers_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatch"
	"nswatch/informers"
	"nswatch/native"
)

func ExampleFollow() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: "web"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "stranger", Name: "web"}},
	)
	// With a cluster, use native.Open.
	tenants, inject, err := native.OpenInjected(nswatch.Options{IgnoreEnv: true, StaticNamespaces: []string{"acme"}})
	if err == nil {
		err = inject([]byte(`{"type":"LIST","items":[]}`))
	}
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = tenants.Close() }()

	factory := informers.NewSharedInformerFactoryForNamespaces(client, informers.Follow(tenants), informers.Options{})
	pods := factory.Core().V1().Pods().Informer()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	fmt.Println(pods.GetStore().ListKeys())
	// Output: [acme/web]
}

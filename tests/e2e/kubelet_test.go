//go:build linux

package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch-tests/internal/cluster"
)

const (
	nodeName = "node"
	// Only this namespace's pods are bound to the node, which the logger needs.
	// The others are spared that write, and go at once when they are deleted.
	scheduledNamespace = "acme"
)

// kubelet gives each pod an address of its own and marks it ready at once. It
// runs nothing: pods_test.go answers at those addresses.
type kubelet struct {
	cluster  *cluster.Cluster
	pods     corelisters.PodLister
	services corelisters.ServiceLister

	mu        sync.Mutex
	addresses map[types.UID]string
	byAddress map[string]*container
}

// container is what runs in a pod.
type container struct {
	pod cache.ObjectName
	// function is "namespace/name" once the pod has been specialized.
	function string
}

func startKubelet(t *testing.T, c *cluster.Cluster) *kubelet {
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	k := &kubelet{
		cluster:   c,
		pods:      factory.Core().V1().Pods().Lister(),
		services:  factory.Core().V1().Services().Lister(),
		addresses: map[types.UID]string{},
		byAddress: map[string]*container{},
	}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]())
	enqueue := func(pod any) { queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod))) }
	must(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, pod any) { enqueue(pod) },
	}))(t)
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	t.Cleanup(queue.ShutDown)
	for range 4 {
		go func() {
			for name, quit := queue.Get(); !quit; name, quit = queue.Get() {
				if err := k.sync(t.Context(), name); err != nil && !apierrors.IsNotFound(err) {
					queue.AddRateLimited(name)
				}
				queue.Done(name)
			}
		}()
	}
	return k
}

func (k *kubelet) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	client := k.cluster.Client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		return client.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	case pod.Spec.NodeName == "" && pod.Namespace == scheduledNamespace:
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: nodeName}}
		return client.Bind(ctx, binding, metav1.CreateOptions{})
	case pod.Status.Phase == corev1.PodRunning:
		return nil
	}
	status := corev1.PodStatus{
		Phase:      corev1.PodRunning,
		PodIP:      k.addressOf(pod),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: true, ContainerID: "standin://" + string(pod.UID),
		})
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err == nil {
		_, err = client.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

func (k *kubelet) addressOf(pod *corev1.Pod) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.addresses[pod.UID] == "" {
		n := len(k.addresses)
		address := fmt.Sprintf("10.244.%d.%d", n/250, 1+n%250)
		k.addresses[pod.UID], k.byAddress[address] = address, &container{pod: cache.MetaObjectToName(pod)}
		// Only a pool's pods start without a function.
		if name := pod.Labels["functionName"]; name != "" {
			k.byAddress[address].function = pod.Labels["functionNamespace"] + "/" + name
		}
	}
	return k.addresses[pod.UID]
}

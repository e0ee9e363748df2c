package cleanup

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"nswatch/bundle"
	"nswatch/internal/backoff"
)

// WhileWaiting calls look after half a second, and then ever more seldom until done is called.
func WhileWaiting(ctx context.Context, look func()) (done func()) {
	ctx, done = context.WithCancel(ctx)
	go func() {
		for delay := sweepGap; backoff.Sleep(ctx, delay); delay = min(2*delay, 30*time.Second) {
			look()
		}
	}()
	return done
}

// RestorePool makes a pool's Deployment anew if it has gone, and returns the one to remember.
// The pool manager keeps a pool if it hears of a tenant's return together with its leaving, or
// if another replica swept, and would never give it pods again.
func RestorePool(ctx context.Context, r *bundle.Runtime, client kubernetes.Interface, last *appsv1.Deployment) *appsv1.Deployment {
	if last == nil {
		return nil
	}
	cached, _ := r.Lookup("Environment", cache.NewObjectName(last.Labels["environmentNamespace"], last.Labels["environmentName"]))
	if environment, isServed := cached.(metav1.Object); !isServed || !hasUID(last, "environmentUid", environment) {
		return last
	}
	deployments := client.AppsV1().Deployments(last.Namespace)
	if _, err := deployments.Get(ctx, last.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return last
	}
	made, err := deployments.Create(ctx, &appsv1.Deployment{Spec: last.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: last.Name, Labels: last.Labels, Annotations: last.Annotations, OwnerReferences: last.OwnerReferences,
	}}, metav1.CreateOptions{})
	if err != nil {
		r.Logger.Warn("cannot make a pool's Deployment anew", "namespace", last.Namespace, "name", last.Name, "error", err)
		return last
	}
	r.Logger.Info("made a pool's Deployment anew", "namespace", last.Namespace, "name", last.Name)
	return made
}

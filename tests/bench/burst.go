package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch/native"
)

const (
	latecomers = 5
	// lastWrite is the binding that both contenders write last in a tenant.
	lastWrite = "nswatch-router"
)

// A provisioner writes each tenant's objects until ctx ends. It may learn of tenants from labelled.
type provisioner func(ctx context.Context, kubeconfig string, labelled <-chan *corev1.Namespace)

func provisionWithNSWatch(ctx context.Context, kubeconfig string, _ <-chan *corev1.Namespace) {
	manager := must(native.Open(nswatch.Options{
		Kubeconfig: kubeconfig, IgnoreEnv: true, Provision: true, FissionNamespace: cluster.FissionNamespace, Logger: slog.New(slog.DiscardHandler),
	}))
	<-ctx.Done()
	check(manager.Close())
}

// model holds what nswatch wrote in one tenant, for the plain client to write in each.
type model struct {
	policies []networkingv1.NetworkPolicy
	quota    *corev1.ResourceQuota
	accounts []corev1.ServiceAccount
	bindings []rbacv1.RoleBinding
}

// plainClient watches nothing, and keeps this many writes in flight.
func (m model) plainClient(concurrency int) provisioner {
	return func(ctx context.Context, kubeconfig string, labelled <-chan *corev1.Namespace) {
		executor := client(kubeconfig)
		var workers sync.WaitGroup
		for range concurrency {
			workers.Go(func() {
				for tenant := range labelled {
					m.write(ctx, executor, tenant)
				}
			})
		}
		workers.Wait()
	}
}

func (m model) write(ctx context.Context, executor kubernetes.Interface, tenant *corev1.Namespace) {
	// The guard may not know of the label yet, and the last answer may come after the end.
	create := func(try func() error) {
		if err := cluster.Eventually(ctx, try); ctx.Err() == nil {
			check(err)
		}
	}
	for _, policy := range m.policies {
		policy.ObjectMeta = metav1.ObjectMeta{Name: policy.Name, Labels: policy.Labels}
		create(func() error {
			_, err := executor.NetworkingV1().NetworkPolicies(tenant.Name).Create(ctx, policy.DeepCopy(), metav1.CreateOptions{})
			return err
		})
	}
	create(func() error { return m.writeQuota(ctx, executor.CoreV1().ResourceQuotas(tenant.Name)) })
	for _, account := range m.accounts {
		account.ObjectMeta = metav1.ObjectMeta{Name: account.Name, Labels: account.Labels}
		create(func() error {
			_, err := executor.CoreV1().ServiceAccounts(tenant.Name).Create(ctx, &account, metav1.CreateOptions{})
			return err
		})
	}
	for _, original := range m.bindings {
		binding := original.DeepCopy()
		binding.ObjectMeta = metav1.ObjectMeta{Name: binding.Name, Labels: binding.Labels, Annotations: binding.Annotations}
		binding.Annotations["nswatch.fission.io/tenant-uid"] = string(tenant.UID)
		if binding.Subjects[0].Namespace == original.Namespace {
			binding.Subjects[0].Namespace = tenant.Name
		}
		create(func() error {
			_, err := executor.RbacV1().RoleBindings(tenant.Name).Create(ctx, binding, metav1.CreateOptions{})
			return err
		})
	}
}

// writeQuota takes three writes, since Kubernetes refuses every create under a limit that it has not counted.
func (m model) writeQuota(ctx context.Context, quotas coreclient.ResourceQuotaInterface) error {
	quota, err := quotas.Create(ctx, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: m.quota.Name, Labels: m.quota.Labels}}, metav1.CreateOptions{})
	if err == nil {
		quota.Status = m.quota.Status
		quota, err = quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{})
	}
	if err == nil {
		quota.Spec = m.quota.Spec
		_, err = quotas.Update(ctx, quota, metav1.UpdateOptions{})
	}
	return err
}

// site is a control plane of one contender's own, so that neither meets the other's objects.
type site struct {
	*cluster.Cluster
	kubeconfig string
	namespaces int
}

func newSite(ctx context.Context) *site {
	plane := must(cluster.Start(cluster.Options{}))
	check(plane.InstallChart(ctx, nil))
	return &site{Cluster: plane, kubeconfig: must(plane.ServiceAccountKubeconfig(ctx, cluster.FissionNamespace, "fission-executor"))}
}

// burst labels count namespaces at once, and a few more while those are provisioned.
// It returns the seconds until all were done, and those that each latecomer took.
func (s *site) burst(ctx context.Context, count int, provision provisioner) (total float64, late samples) {
	ctx, stop := context.WithCancel(ctx)
	all := make([]*corev1.Namespace, count+latecomers+1)
	inParallel(len(all), func(i int) { all[i] = must(s.CreateNamespace(ctx, fmt.Sprint("burst-", s.namespaces+i), nil)) })
	s.namespaces += len(all)

	labelled, ended := make(chan *corev1.Namespace, len(all)), make(chan struct{})
	go func() {
		defer close(ended)
		provision(ctx, s.kubeconfig, labelled)
	}()
	defer func() {
		stop()
		close(labelled)
		<-ended
	}()
	label := func(i int) {
		check(s.Label(ctx, all[i].Name))
		labelled <- all[i]
	}
	finished, doneAt := s.finishes(ctx, all[len(all)-1].ResourceVersion, len(all)), map[string]time.Time{}
	waitFor := func(tenants int) {
		for len(doneAt) < tenants {
			select {
			case f := <-finished:
				doneAt[f.tenant] = f.at
			case <-time.After(cluster.Patience):
				check(errors.New("no tenant was provisioned for a minute"))
			}
		}
	}

	// One tenant first, so that the contender is up and connected.
	label(len(all) - 1)
	waitFor(1)
	start, labelledAt := time.Now(), map[string]time.Time{}
	inParallel(count, label)
	for i := range latecomers {
		waitFor(count * i / (2 * latecomers))
		labelledAt[all[count+i].Name] = time.Now()
		label(count + i)
	}
	waitFor(len(all))
	for tenant, at := range labelledAt {
		late = append(late, doneAt[tenant].Sub(at).Seconds())
	}
	return time.Since(start).Seconds(), late
}

type finish struct {
	tenant string
	at     time.Time
}

func (s *site) finishes(ctx context.Context, since string, most int) <-chan finish {
	events := must(s.Client.RbacV1().RoleBindings("").Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + lastWrite, ResourceVersion: since}))
	finished := make(chan finish, most)
	go func() {
		for event := range events.ResultChan() {
			if event.Type == watch.Added {
				finished <- finish{event.Object.(*rbacv1.RoleBinding).Namespace, time.Now()}
			}
		}
	}()
	return finished
}

func (s *site) model(ctx context.Context) model {
	const tenant = "burst-0"
	m := model{
		policies: must(s.Client.NetworkingV1().NetworkPolicies(tenant).List(ctx, metav1.ListOptions{})).Items,
		quota:    must(s.Client.CoreV1().ResourceQuotas(tenant).Get(ctx, "nswatch-objects", metav1.GetOptions{})),
		accounts: must(s.Client.CoreV1().ServiceAccounts(tenant).List(ctx, metav1.ListOptions{})).Items,
	}
	for _, operator := range []string{"!=", "="} {
		options := metav1.ListOptions{FieldSelector: "metadata.name" + operator + lastWrite}
		m.bindings = append(m.bindings, must(s.Client.RbacV1().RoleBindings(tenant).List(ctx, options)).Items...)
	}
	return m
}

func (b *bench) burst() {
	ours := newSite(b.ctx)
	ourTotal, ourLate := ours.burst(b.ctx, *burstTenants, provisionWithNSWatch)
	objects := ours.model(b.ctx)
	check(ours.Close())

	trial := newSite(b.ctx)
	best, shortest := 0, math.Inf(1)
	for _, concurrency := range []int{4, 8, 16, 32, 64} {
		if took, _ := trial.burst(b.ctx, min(*burstTenants, 128), objects.plainClient(concurrency)); took < shortest {
			best, shortest = concurrency, took
		}
	}
	check(trial.Close())

	peer := newSite(b.ctx)
	peerTotal, peerLate := peer.burst(b.ctx, *burstTenants, objects.plainClient(best))
	check(peer.Close())
	row(fmt.Sprintf("%d tenants at once, beside a plain client at its best (%d)", *burstTenants, best), "s", samples{ourTotal}, samples{peerTotal}, 50, 1.25)
	limitRow("a tenant labelled meanwhile, worst, beside that client", "s", ourLate.percentile(99), peerLate.percentile(99), 2)
}

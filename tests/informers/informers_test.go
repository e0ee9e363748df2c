package informers_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/informers"
)

var modes = map[string]informers.Mode{"cluster": informers.Cluster, "namespaced": informers.Namespaced}

// journal keeps what was heard of each namespace.
type journal struct {
	mu    sync.Mutex
	lines map[string][]string
}

func (j *journal) add(namespace, line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.lines == nil {
		j.lines = map[string][]string{}
	}
	j.lines[namespace] = append(j.lines[namespace], line)
}

func (j *journal) of(namespace string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines[namespace])
}

func (j *journal) awaitLast(t *testing.T, namespace, suffix string) []string {
	t.Helper()
	var lines []string
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if lines = j.of(namespace); len(lines) == 0 || !strings.HasSuffix(lines[len(lines)-1], suffix) {
			return fmt.Errorf("%s heard %q, want %q last", namespace, lines, suffix)
		}
		return nil
	}))
	return lines
}

// followPods notes "verb count" for each event, where count is the pod's annotation.
func followPods(t *testing.T, manager nswatch.NamespaceManager, mode informers.Mode) (*journal, cache.SharedIndexInformer) {
	_, client := asExecutor(t)
	factory := informers.NewSharedInformerFactoryForNamespaces(client, informers.Follow(manager), informers.Options{Mode: mode})
	informer, heard := factory.Core().V1().Pods().Informer(), &journal{}
	note := func(verb string, object any) {
		pod := object.(*corev1.Pod) // A tombstone would panic here, as it does in Fission.
		count, _ := strconv.Atoi(pod.Annotations["count"])
		heard.add(pod.Namespace, fmt.Sprint(verb, " ", count))
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note("add", object) },
		UpdateFunc: func(_, object any) { note("update", object) },
		DeleteFunc: func(object any) { note("delete", object) },
	})
	testutil.Check(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	awaitSynced(t, informer)
	return heard, informer
}

func awaitSynced(t testing.TB, informer cache.SharedInformer) {
	t.Helper()
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if !informer.HasSynced() {
			return errors.New("not synced")
		}
		return nil
	}))
}

func setCount(t *testing.T, namespace string, count int) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"count":"%d"}}}`, count)
	_, err := c.Client.CoreV1().Pods(namespace).Patch(t.Context(), "x", types.MergePatchType, patch, metav1.PatchOptions{})
	testutil.Check(t, err)
}

// A server whose etcd cannot stream lists refuses them, and client-go falls back.
func TestTenantJoinsAmidWritesAndLeaves(t *testing.T) {
	for name, mode := range modes {
		for _, streaming := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/streaming=%t", name, streaming), func(t *testing.T) {
				featuretesting.SetFeatureDuringTest(t, features.WatchListClient, streaming)
				first, joiner, stranger := newNamespace(t, nil), newNamespace(t, nil), newNamespace(t, nil)
				for _, namespace := range []string{first, joiner, stranger} {
					createPod(t, namespace)
				}
				testutil.Check(t, c.Label(t.Context(), first))
				heard, informer := followPods(t, open(t, nswatch.Options{}), mode)
				if _, cached, _ := informer.GetStore().GetByKey(first + "/x"); !cached {
					t.Error("synced without a first tenant's pod")
				}

				const writes = 40
				for count := 1; count <= writes; count++ {
					if count == 5 {
						testutil.Check(t, c.Label(t.Context(), joiner))
					}
					setCount(t, joiner, count)
				}
				lines := heard.awaitLast(t, joiner, fmt.Sprint(" ", writes))
				for i, line := range lines {
					verb := "update"
					if i == 0 {
						verb = "add"
					}
					if line != fmt.Sprint(verb, " ", writes-len(lines)+1+i) {
						t.Fatalf("an event was lost, repeated or reordered: %q", lines)
					}
				}

				testutil.Check(t, c.Unlabel(t.Context(), joiner))
				heard.awaitLast(t, joiner, fmt.Sprint("delete ", writes))
				if lines := heard.of(stranger); len(lines) > 0 {
					t.Errorf("heard %q of a stranger", lines)
				}
			})
		}
	}
}

// The executor may read Secrets only where it has a RoleBinding.
func TestTenantWithoutRightsHoldsUpNoOther(t *testing.T) {
	granted, barred := newNamespace(t, nil), newNamespace(t, nil)
	for _, namespace := range []string{granted, barred} {
		_, err := c.Client.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}, metav1.CreateOptions{})
		testutil.Check(t, err)
		testutil.Check(t, c.Label(t.Context(), namespace))
	}
	manager := open(t, nswatch.Options{FissionNamespace: cluster.FissionNamespace})
	testutil.Check(t, manager.WaitSynced(t.Context()))
	testutil.Check(t, manager.EnsureNamespaceSA(t.Context(), granted))

	_, client := asExecutor(t)
	source, err := informers.FromClientset(client, &corev1.Secret{})
	testutil.Check(t, err)
	informer := informers.New(informers.Follow(manager), source, &corev1.Secret{}, informers.Options{Mode: informers.Namespaced})
	var refused atomic.Bool
	testutil.Check(t, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		refused.CompareAndSwap(false, apierrors.IsForbidden(err))
	}))
	go informer.RunWithContext(t.Context())
	awaitSynced(t, informer)
	if keys := informer.GetStore().ListKeys(); !slices.Equal(keys, []string{granted + "/key"}) || !refused.Load() {
		t.Fatalf("synced with %q; a refusal was reported: %t", keys, refused.Load())
	}

	testutil.Check(t, manager.EnsureNamespaceSA(t.Context(), barred))
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if keys := informer.GetStore().ListKeys(); len(keys) != 2 {
			return fmt.Errorf("the store has %q", keys)
		}
		return nil
	}))
}

func TestAPIServerRestartLosesNothing(t *testing.T) {
	stays, joins := newNamespace(t, nil), newNamespace(t, nil)
	createPod(t, stays)
	createPod(t, joins)
	testutil.Check(t, c.Label(t.Context(), stays))
	manager := open(t, nswatch.Options{})
	var journals []*journal
	for _, mode := range modes {
		heard, _ := followPods(t, manager, mode)
		journals = append(journals, heard)
	}

	testutil.Check(t, c.RestartAPIServer())
	setCount(t, stays, 1)
	testutil.Check(t, c.Label(t.Context(), joins))
	for _, heard := range journals {
		heard.awaitLast(t, joins, "add 0")
		if lines := heard.awaitLast(t, stays, "update 1"); !slices.Equal(lines, []string{"add 0", "update 1"}) {
			t.Errorf("heard %q", lines)
		}
	}
}

func TestControllerRuntimeExample(t *testing.T) {
	program := filepath.Join(t.TempDir(), "operator")
	// -race reuses the client-go that the tests compiled.
	build := exec.Command("go", "build", "-C", filepath.Join(cluster.Root(), "examples"), "-race", "-o", program, "./controller-runtime")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	first, joiner := newNamespace(t, nil), newNamespace(t, nil)
	createPod(t, first)
	createPod(t, joiner)
	testutil.Check(t, c.Label(t.Context(), first))

	kubeconfig, err := c.ServiceAccountKubeconfig(t.Context(), cluster.FissionNamespace, "fission-executor")
	testutil.Check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	operator := exec.CommandContext(ctx, program)
	operator.Env, operator.Stderr = append(os.Environ(), "KUBECONFIG="+kubeconfig), t.Output()
	stdout, err := operator.StdoutPipe()
	testutil.Check(t, err)
	testutil.Check(t, operator.Start())
	defer func() {
		stop()
		_ = operator.Wait() // It was killed.
	}()
	heard := &journal{}
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			verb, key, _ := strings.Cut(lines.Text(), " ")
			heard.add(strings.TrimSuffix(key, "/x"), verb)
		}
	}()

	heard.awaitLast(t, first, "have")
	if lines := heard.of(joiner); len(lines) > 0 {
		t.Errorf("heard %q of a namespace without the label", lines)
	}
	testutil.Check(t, c.Label(t.Context(), joiner))
	heard.awaitLast(t, joiner, "have")
	testutil.Check(t, c.Unlabel(t.Context(), joiner))
	heard.awaitLast(t, joiner, "gone")
}

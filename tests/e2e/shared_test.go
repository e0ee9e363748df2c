//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "SharedNamespace", (*world).sharedNamespace) }

// sharedNamespace tries each reference from the tenant guest to the namespace common.
func (w *world) sharedNamespace(t *testing.T) {
	const (
		sharedEnvironment = "environment: {namespace: common, name: env}"
		ownCode           = sharedEnvironment + ", package: {packageref: {namespace: guest, name: code}}"
	)
	w.installForStrangers(t, "--set", "betweenTenants.references.sharedNamespaces={common}")
	w.tenants(t, "common", "guest")
	function := func(name, fields string) error {
		return w.create("guest", "functions", name, `spec: {`+fields+`, InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: poolmgr}}}`)
	}
	pkg := func(name, archive, status string) error {
		return w.create("guest", "packages", name, fmt.Sprintf("spec: {%s, %s: %s}\nstatus: {buildstatus: %s}", sharedEnvironment, archive, literal("guest"), status))
	}
	watch := func() error {
		return w.create("guest", "kuberneteswatchtriggers", "watch", `spec: {namespace: common, type: pod, functionref: {type: name, name: hello}}`)
	}
	refusedByFission := func(what string, create func() error) {
		t.Helper()
		// Our own policy answers first, until it has heard of the shared namespace.
		eventually(t, "Fission's webhook to refuse "+what, func() error {
			err := create()
			testutil.Check(t, unless(err != nil, "%s was admitted", what))
			return unless(strings.Contains(err.Error(), "admission webhook") && strings.Contains(strings.ToLower(err.Error()), "namespace"), "%v", err)
		})
	}
	for _, field := range []string{"secrets", "configmaps"} {
		refusedByFission("shared "+field, func() error { return function("no", fromCode+", "+field+": [{namespace: common, name: x}]") })
	}
	if given.minor >= 24 {
		refusedByFission("a function's environment", func() error { return function("no", ownCode) })
		refusedByFission("a function's package", func() error {
			return function("no", "environment: {namespace: guest, name: env}, package: {packageref: {namespace: common, name: code}}")
		})
		refusedByFission("a package's environment", func() error { return pkg("no", "source", "pending") })
		refusedByFission("a watch", watch)
		return
	}

	// The package of common is built there, so its archive is in the storage service.
	testutil.Check(t, errors.Join(w.createEnvironment("common", 1, withBuilder), w.createSource("common")))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "own"}, StringData: map[string]string{"key": "first"}}
	testutil.Must(w.Client.CoreV1().Secrets("guest").Create(t.Context(), secret, metav1.CreateOptions{}))(t)
	eventually(t, "our policy to admit a shared environment", func() error { return pkg("code", "deployment", "none") })
	testutil.Check(t, errors.Join(pkg("source", "source", "pending"),
		w.createFunction("guest", "hello", "poolmgr", ownCode+", secrets: [{namespace: guest, name: own}]"),
		w.createFunction("guest", "deployed", "newdeploy", ownCode)))
	w.awaitBuild(t, "common")
	w.awaitBuild(t, "guest")
	const sharedCode = sharedEnvironment + ", package: {packageref: {namespace: common, name: source}}"
	testutil.Check(t, errors.Join(
		w.createFunction("guest", "built", "poolmgr", sharedEnvironment+", package: {packageref: {namespace: guest, name: source}}"),
		w.createFunction("guest", "borrowed", "poolmgr", sharedCode),
		w.createFunction("guest", "borrowed-deployed", "newdeploy", sharedCode)))
	for name, code := range map[string]string{
		"hello": codeOf("guest"), "deployed": codeOf("guest"), "built": strings.ToUpper(codeOf("guest")),
		"borrowed": strings.ToUpper(codeOf("common")), "borrowed-deployed": strings.ToUpper(codeOf("common")),
	} {
		answer := awaitServed(t, "guest/"+name)
		testutil.Check(t, unless(answer.Code == code, "%s runs %q, want %q", name, answer.Code, code))
		// There it has the tenant's account, key and quota, and ends with a suspension.
		testutil.Must(w.Client.CoreV1().Pods("guest").Get(t.Context(), answer.Pod, metav1.GetOptions{}))(t)
	}
	for account, namespace := range map[string]string{"guest:fission-fetcher": "common", "common:fission-fetcher": "guest", "common:fission-builder": "guest"} {
		_, err := w.Kubectl(t.Context(), "", "get", "packages.fission.io", "source", "--namespace", namespace, "--as", "system:serviceaccount:"+account)
		testutil.Check(t, unless(err != nil && strings.Contains(err.Error(), "cannot get resource"), "%s read a package of %s: %v", account, namespace, err))
	}

	secret.StringData["key"] = "second"
	testutil.Must(w.Client.CoreV1().Secrets("guest").Update(t.Context(), secret, metav1.UpdateOptions{}))(t)
	patiently(t, "a pod with the changed Secret", func() error {
		answer := call("guest/hello")
		return unless(answer.Mounted == "second", "got %d %q", answer.status, answer.body)
	})

	// A new pool size changes the pods of common, which the trigger watches, and the copy's pool.
	testutil.Check(t, watch())
	testutil.Must(w.Dynamic.Resource(cluster.FissionResource("environments")).Namespace("common").Patch(t.Context(), "env",
		types.MergePatchType, []byte(`{"spec":{"poolsize":2}}`), metav1.PatchOptions{}))(t)
	patiently(t, "the watch trigger", func() error { return unless(w.heard(t, "guest", "watch") > 0, "the function was not called") })
	patiently(t, "the tenant's pool to follow", func() error {
		pools := testutil.Must(w.Client.AppsV1().Deployments("guest").List(t.Context(), metav1.ListOptions{LabelSelector: "executorType=poolmgr"}))(t).Items
		return unless(len(pools) == 1 && *pools[0].Spec.Replicas == 2, "the pools are %v", pools)
	})
}

//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
)

const (
	audience    = "nswatch"
	receiverURL = "http://receiver.operator"
)

// operatorObjects are what an operator has besides Fission: a billing receiver,
// and an account that may invoke every function.
const operatorObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: operator}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: fission}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator, namespace: operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: invoke},
 rules: [{apiGroups: [fission.io], resources: [functions], verbs: [invoke]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
 roleRef: {kind: ClusterRole, name: invoke}, subjects: [{kind: ServiceAccount, name: operator, namespace: operator}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: receiver, namespace: fission}, stringData: {token: for-the-receiver}}
---
{apiVersion: v1, kind: Service, metadata: {name: receiver, namespace: operator},
 spec: {selector: {app: receiver}, ports: [{port: 80, targetPort: 8888}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: receiver, namespace: operator, labels: {app: receiver}},
 spec: {serviceAccountName: operator, containers: [
   {name: receiver, image: "` + runtimeImage + `", args: [receiver], env: [{name: TOKEN, value: for-the-receiver}]}]}}
`

// forStrangers runs a step under values-layer3.yaml. Meanwhile call, and all
// that is built on it, carries the operator's token.
func (w *world) forStrangers(step func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		if get(receiverURL+"/events").status != http.StatusOK {
			check(t, w.Apply(t.Context(), operatorObjects))
		}
		w.installForStrangers(t)
		w.installFission(t, release{bundle: given.bundle})
		patiently(t, "the receiver", func() error { return get(receiverURL + "/events").want(http.StatusOK) })
		operatorToken.Store(w.token(t, "operator", "operator", audience))
		t.Cleanup(func() { operatorToken.Store("") })
		step(t)
	}
}

// installForStrangers installs our chart with values-layer3.yaml, testdata/values.yaml and the flags.
func (w *world) installForStrangers(t *testing.T, flags ...string) {
	t.Helper()
	before := w.chart
	w.installChart(t, cluster.Chart(), append([]string{
		"--values", filepath.Join(cluster.Chart(), "values-layer3.yaml"),
		"--values", filepath.Join(cluster.Root(), "tests", "e2e", "testdata", "values.yaml")}, flags...)...)
	if !slices.Equal(before, w.chart) {
		check(t, w.WaitForPolicies(t.Context()))
	}
}

// token makes one for an account that exists. With no audience, it is for the API server.
func (w *world) token(t *testing.T, namespace, account string, audiences ...string) string {
	t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	return must(w.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, request, metav1.CreateOptions{}))(t).Status.Token
}

func userName(namespace, account string) string {
	return fmt.Sprintf("system:serviceaccount:%s:%s", namespace, account)
}

package storage

import (
	"bytes"
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"

	"nswatch"
	"nswatch/bundle"
)

// KeysSecret has a tenant's per-namespace keys too, so they never lag behind its own key.
const KeysSecret = "fission-internal-auth"

// Keys signs the executor's and the builder manager's requests to tenants' pods.
type Keys struct {
	*bundle.Runtime
	master []byte
}

// NewKeys adds the hooks of such a role to r.
func NewKeys(r *bundle.Runtime) *Keys {
	k := &Keys{r, []byte(os.Getenv("FISSION_INTERNAL_AUTH_SECRET"))}
	if len(k.master) > 0 {
		r.Add(bundle.Hooks{Features: []string{nswatch.FeatureKeys}})
	}
	return k
}

// PodKey returns what to sign with, in place of the master, for a pod in a namespace.
// If that is unknown the request goes unsigned, which only a pod with no key admits.
func (k *Keys) PodKey(ctx context.Context, namespace string, master []byte) []byte {
	key, err := k.Manager.PodKey(ctx, namespace, master)
	if err != nil {
		k.Logger.Warn("cannot tell which key a tenant's pods have", "namespace", namespace, "error", err)
	}
	return key
}

// SigningNamespace says whether a pod verifies with per-namespace keys. It goes by what the pod
// reads, since one that an earlier release made has only its tenant's own key.
func (k *Keys) SigningNamespace(ctx context.Context, pod *corev1.Pod) (namespace string, isScoped bool) {
	if key := k.PodKey(ctx, pod.Namespace, k.master); len(key) == 0 || bytes.Equal(key, k.master) {
		return "", false
	}
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			from := variable.ValueFrom
			if variable.Name == "FISSION_FETCHER_KEY" && from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Name == KeysSecret {
				return pod.Namespace, true
			}
		}
	}
	return "", false
}

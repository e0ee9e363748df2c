// Package copies gives a tenant its own copy of each shared environment and package that it uses.
//
// Fission runs an environment's pool and builder in that environment's namespace,
// and a pod reads its package with its own account. Pods of a shared namespace would
// thus need to read every tenant's packages and Secrets. With copies, a tenant's
// pods stay with it.
package copies

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"nswatch/bundle"
	"nswatch/internal/backoff"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
)

const (
	copyOfAnnotation = "nswatch.fission.io/copy-of"
	copyTimeout      = 20 * time.Second
	// cacheLag is how long a new copy may take to reach the role's informer.
	cacheLag = 2 * time.Second
)

// Copies makes them for the executor or the builder manager.
type Copies struct{ *bundle.Runtime }

// copiedKind says how a copy's spec differs from its original's.
type copiedKind struct {
	resource string
	adapt    func(copied *unstructured.Unstructured, original cache.ObjectName) error
}

var (
	environments = copiedKind{"environments", renameContainer}
	packages     = copiedKind{"packages", keepOnlyDeployment}
)

// LocalEnvironment returns the environment that a tenant's pool or builder must
// use: the one that is named or, for a shared one, the tenant's up-to-date copy.
func (c Copies) LocalEnvironment(ctx context.Context, tenant string, environment cache.ObjectName) cache.ObjectName {
	local, made := c.local(ctx, environments, tenant, environment)
	if made && c.InformerOf("Environment") != nil {
		// The pool manager looks it up in its cache.
		ctx, cancel := context.WithTimeout(ctx, cacheLag)
		defer cancel()
		backoff.Until(ctx, func() bool {
			_, cached := c.Lookup("Environment", local)
			return cached
		})
	}
	return local
}

// LocalPackage is LocalEnvironment for the package that a function's pod fetches.
func (c Copies) LocalPackage(tenant string, pkg cache.ObjectName) cache.ObjectName {
	local, _ := c.local(c.Context, packages, tenant, pkg)
	return local
}

// local names the copy even if it cannot make it, so Fission reports it missing, and tries again.
func (c Copies) local(ctx context.Context, kind copiedKind, tenant string, original cache.ObjectName) (_ cache.ObjectName, made bool) {
	if !c.isShared(tenant, original.Namespace) {
		return original, false
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	made, err := c.updateCopy(ctx, kind, tenant, original, true)
	if !made {
		c.Logger.Error("cannot copy a shared object into a tenant", "resource", kind.resource, "original", original.String(), "namespace", tenant, "error", err)
	}
	return cache.NewObjectName(tenant, copyName(original)), made
}

// isShared is the one check of what is copied. It asks the core about a reference to
// the namespace, and about one to no namespace, which passes only where nothing is judged.
func (c Copies) isShared(tenant, namespace string) bool {
	breaksRules := func(target string) (bool, error) {
		pkg, _ := json.Marshal(map[string]any{ // Texts always encode.
			"metadata": map[string]string{"namespace": tenant, "name": "package"},
			"spec":     map[string]any{"environment": map[string]string{"namespace": target}},
		})
		violations, _, err := c.Manager.CheckObject("Package", pkg)
		return len(violations) > 0, err
	}
	if namespace == "" || namespace == tenant {
		return false
	}
	// Asked before and after, so that a change of the rules in between cannot pass for sharing.
	before, _ := breaksRules("-")
	forbidden, err := breaksRules(namespace)
	after, _ := breaksRules("-")
	return before && after && !forbidden && err == nil
}

// copyName leaves room for what Fission appends, as in the name of a builder's Service.
func copyName(original cache.ObjectName) string {
	hash := sha256.Sum256([]byte(original.String()))
	return fmt.Sprintf("%s-%x", strings.TrimRight(original.Name[:min(len(original.Name), 30)], "-."), hash[:4])
}

// updateCopy makes a tenant's copy match its original, and so deletes it with that.
func (c Copies) updateCopy(ctx context.Context, kind copiedKind, tenant string, original cache.ObjectName, create bool) (exists bool, _ error) {
	client, err := dynamic.NewForConfig(c.RESTConfig)
	if err != nil {
		return false, err
	}
	all := client.Resource(schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: kind.resource})
	copies, name := all.Namespace(tenant), copyName(original)
	raced := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	err = retry.OnError(retry.DefaultRetry, raced, func() error {
		exists = false
		found, err := copies.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err) && !create:
			return nil
		case apierrors.IsNotFound(err):
			found = nil
		case err != nil:
			return err
		case found.GetAnnotations()[copyOfAnnotation] != original.String():
			return fmt.Errorf("%s/%s is in the way: delete it", tenant, name)
		}
		source, err := all.Namespace(original.Namespace).Get(ctx, original.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && found != nil {
			return copies.Delete(ctx, name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(found.GetUID()))})
		} else if err != nil {
			return err
		}
		wanted, err := kind.copyOf(source, tenant)
		switch {
		case err != nil:
		case found == nil:
			_, err = copies.Create(ctx, wanted, metav1.CreateOptions{})
		case !equality.Semantic.DeepEqual(found.Object["spec"], wanted.Object["spec"]) ||
			!holdsAll(found.GetLabels(), wanted.GetLabels()) || !holdsAll(found.GetAnnotations(), wanted.GetAnnotations()):
			wanted.SetResourceVersion(found.GetResourceVersion())
			_, err = copies.Update(ctx, wanted, metav1.UpdateOptions{})
		}
		exists = err == nil
		return err
	})
	return exists, err
}

// holdsAll allows for what a webhook adds, since each update restarts the builder.
func holdsAll(found, wanted map[string]string) bool {
	for key, value := range wanted {
		if found[key] != value {
			return false
		}
	}
	return true
}

// copyOf keeps labels and annotations, which Fission passes on to pods.
func (kind copiedKind) copyOf(source *unstructured.Unstructured, tenant string) (*unstructured.Unstructured, error) {
	original := cache.MetaObjectToName(source)
	copied := &unstructured.Unstructured{Object: map[string]any{"apiVersion": source.GetAPIVersion(), "kind": source.GetKind(), "spec": source.Object["spec"]}}
	metadata := metav1.ObjectMeta{Annotations: source.GetAnnotations()}
	delete(metadata.Annotations, corev1.LastAppliedConfigAnnotation)
	metav1.SetMetaDataAnnotation(&metadata, copyOfAnnotation, original.String())
	copied.SetNamespace(tenant)
	copied.SetName(copyName(original))
	copied.SetLabels(source.GetLabels())
	copied.SetAnnotations(metadata.Annotations)
	return copied, kind.adapt(copied, original)
}

// renameContainer: a podspec reaches the function's container by the environment's name.
func renameContainer(copied *unstructured.Unstructured, original cache.ObjectName) error {
	main, _, _ := unstructured.NestedFieldNoCopy(copied.Object, "spec", "runtime", "container")
	listed, _, _ := unstructured.NestedFieldNoCopy(copied.Object, "spec", "runtime", "podspec", "containers")
	containers, _ := listed.([]any)
	for _, container := range append([]any{main}, containers...) {
		if fields, _ := container.(map[string]any); fields["name"] == original.Name {
			fields["name"] = copied.GetName()
		}
	}
	return nil
}

// keepOnlyDeployment: a copy is never built, and its source stays in the shared namespace.
func keepOnlyDeployment(copied *unstructured.Unstructured, original cache.ObjectName) error {
	deployment, _, _ := unstructured.NestedMap(copied.Object, "spec", "deployment")
	if deployment["url"] == nil && deployment["literal"] == nil {
		return fmt.Errorf("the package %s has not been built", original)
	}
	environment, _, _ := unstructured.NestedString(copied.Object, "spec", "environment", "name")
	copied.Object["spec"] = map[string]any{"deployment": deployment, "environment": map[string]any{"namespace": copied.GetNamespace(), "name": environment}}
	copied.Object["status"] = map[string]any{"buildstatus": "none"}
	return nil
}

const copyOfIndex = "copyOf"

// FollowOriginals keeps copies of environments up to date, so that an idle pool follows a new image too.
func (c Copies) FollowOriginals(informer cache.SharedIndexInformer) error {
	err := informer.AddIndexers(cache.Indexers{copyOfIndex: func(environment any) ([]string, error) {
		if original := environment.(metav1.Object).GetAnnotations()[copyOfAnnotation]; original != "" {
			return []string{original}, nil
		}
		return nil, nil
	}})
	if err != nil {
		return err
	}
	update := func(copied metav1.Object) {
		original, err := cache.ParseObjectName(copied.GetAnnotations()[copyOfAnnotation])
		if err != nil || !c.isShared(copied.GetNamespace(), original.Namespace) {
			return
		}
		ctx, cancel := context.WithTimeout(c.Context, copyTimeout)
		defer cancel()
		if _, err := c.updateCopy(ctx, environments, copied.GetNamespace(), original, false); err != nil && c.Context.Err() == nil {
			c.Logger.Warn("cannot update the copy of a shared environment before its next use", "original", original.String(), "namespace", copied.GetNamespace(), "error", err)
		}
	}
	updateCopiesOf := func(environment any) {
		copies, _ := informer.GetIndexer().ByIndex(copyOfIndex, cache.MetaObjectToName(environment.(metav1.Object)).String())
		for _, copied := range copies {
			update(copied.(metav1.Object))
		}
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		// A copy may have fallen behind while its tenant was suspended, or the executor down.
		AddFunc: func(environment any) {
			update(environment.(metav1.Object))
			updateCopiesOf(environment)
		},
		UpdateFunc: func(_, environment any) { updateCopiesOf(environment) },
		DeleteFunc: updateCopiesOf,
	})
	return err
}

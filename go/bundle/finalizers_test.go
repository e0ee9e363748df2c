//go:build cgo

package bundle

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
)

func TestOnlyTheExecutorsFinalizerIsRemovedAndOnlyWhereAsked(t *testing.T) {
	function := func(name string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "fission.io/v1", Kind: "Function"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "static", Name: name, Finalizers: []string{"theirs", "ours"}},
		}
	}
	t.Setenv("FISSION_RESOURCE_NAMESPACES", "static")
	r := open(t, Config{Role: nswatch.RoleExecutor, Finalizer: "ours"}, function("one"), function("two"))
	if !r.IsStatic("static") || r.IsStatic("a") {
		t.Fatal("it takes a labelled tenant for a static one, or the reverse")
	}
	for _, c := range []struct{ name, want string }{{"one", "theirs,theirs ours"}, {"", "theirs,theirs"}} {
		must(t, r.removeFinalizers(t.Context(), "static", c.name))
		list, err := r.metadata.Resource(functions).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		var left []string
		for _, function := range list.Items {
			left = append(left, strings.Join(function.Finalizers, " "))
		}
		if slices.Sort(left); strings.Join(left, ",") != c.want {
			t.Errorf("after %q, the finalizers are %q", c.name, left)
		}
	}
}

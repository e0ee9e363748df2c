package executor

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyReservedLabelsAndAnnotationsAreDropped(t *testing.T) {
	object := &metav1.ObjectMeta{
		Labels: map[string]string{
			"functionNamespace": "b", "owner": "buildermgr", "fission.io/served": "true", "nswatch.fission.io/made-by": "x", "application": "fission-router",
			"svc": "billing", "team": "a", "notfission.io/x": "y",
		},
		Annotations: map[string]string{"svcHost": "b.invalid", "nswatch.fission.io/copy-of": "shared/env"},
	}
	got := fmt.Sprint(DropReserved(object), object.Labels, object.Annotations)
	want := "[application fission.io/served functionNamespace nswatch.fission.io/made-by owner svcHost] " +
		"map[notfission.io/x:y svc:billing team:a] map[nswatch.fission.io/copy-of:shared/env]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

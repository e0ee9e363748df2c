package nswatch_test

import (
	"testing"

	"nswatch"
)

func TestACloneSharesNoMemory(t *testing.T) {
	original := nswatch.NamespaceRecord{
		Sources:     []nswatch.NamespaceSource{nswatch.NamespaceSourceEnv},
		Labels:      map[string]string{"plan": "free"},
		Subscribers: []nswatch.SubscriberState{{Subscriber: "router"}},
	}
	clone := original.Clone()
	clone.Sources[0], clone.Labels["plan"], clone.Subscribers[0].Subscriber = "", "", ""
	if original.Sources[0] == "" || original.Labels["plan"] == "" || original.Subscribers[0].Subscriber == "" {
		t.Fatalf("the original changed: %+v", original)
	}
}

func TestOnlyTheExactLabelIsManaged(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "True": false, "true ": false, "yes": false, "": false} {
		if got := nswatch.IsManagedNamespace(map[string]string{"fission.io/managed": value}); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
	if got := nswatch.ManagedNamespaceLabelSelector(); got != "fission.io/managed=true" {
		t.Errorf("selector: %q", got)
	}
}

package bundle_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

func TestATenantIsWarnedOnceWhileAnotherFloods(t *testing.T) {
	r := rig.New(t, nswatch.RoleTimer).Open(t)
	for i := range 5000 {
		r.Warn("TimeTrigger", &metav1.ObjectMeta{Namespace: "flood", Name: fmt.Sprint(i)}, "Invalid", "no")
	}
	trigger := &metav1.ObjectMeta{Namespace: "a", Name: "nightly", UID: "1"}
	for range 3 {
		r.Warn("TimeTrigger", trigger, "Invalid", "x"+strings.Repeat("é", 5000))
	}
	r.Warn("TimeTrigger", trigger, "Last", "no")

	var events []corev1.Event
	testutil.Eventually(t, func() bool {
		list, err := r.Client.CoreV1().Events("a").List(t.Context(), metav1.ListOptions{})
		testutil.Check(t, err)
		events = list.Items
		return strings.Contains(fmt.Sprint(events), "Last")
	})
	if len(events) != 2 {
		t.Fatalf("got %d Events, want 2", len(events))
	}
	for _, event := range events {
		if event.InvolvedObject.UID != "1" || event.Type != corev1.EventTypeWarning || len(event.Message) > 1024 || !utf8.ValidString(event.Message) {
			t.Errorf("got %+v", event)
		}
	}
}

package nswatchtest_test

import (
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatch"
	"nswatch/nswatchtest"
)

func TestLabelFollowsACustomSelector(t *testing.T) {
	for _, selector := range []string{"team=a", "tier in (gold,silver),!legacy", "paid,env!=test"} {
		m := nswatchtest.New(t, nswatch.Options{Selector: selector, RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
		m.List("listed")
		m.Label("labelled")
		m.Label("gone")
		m.Unlabel("gone")
		if got := fmt.Sprint(m.Snapshot()); got != "[labelled listed]" {
			t.Errorf("%s: the tenants are %s", selector, got)
		}
	}
}

// listener keeps what the package tells a test.
type listener struct {
	testing.TB
	said *string
}

func (l listener) Logf(format string, args ...any) { *l.said += fmt.Sprintf(format, args...) }

func (l listener) Fatalf(format string, args ...any) {
	l.Logf(format, args...)
	runtime.Goexit()
}

func TestASelectorThatMatchesNothingIsReported(t *testing.T) {
	for want, test := range map[string]func(testing.TB){
		`"a=1,a=2": correct it`: func(t testing.TB) { nswatchtest.New(t, nswatch.Options{Selector: "a=1,a=2"}).Label("acme") },
		`"team=a" matched none of the namespaces ["acme"]`: func(t testing.TB) {
			nswatchtest.NewFromClient(t, fake.NewClientset(namespace("acme", "true")), nswatch.Options{Selector: "team=a"})
		},
	} {
		var said string
		t.Run("", func(t *testing.T) {
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				test(listener{t, &said})
			}()
			<-ended
		})
		if !strings.Contains(said, want) {
			t.Errorf("want %s, got %q", want, said)
		}
	}
}

func TestARecordsLabelsAreNeverStale(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{KeepLabels: []string{nswatch.AllLabels}, StaticNamespaces: []string{"static"}})
	m.List()
	after := func(name string, labels, want map[string]string) {
		t.Helper()
		m.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
		if record, err := m.Record(name); err != nil || !maps.Equal(record.Labels, want) {
			t.Errorf("%s has %v (%v), want %v", name, record.Labels, err, want)
		}
	}
	labelled, unlabelled := map[string]string{nswatch.ManagedNamespaceLabelKey: "true", "team": "a"}, map[string]string{"team": "b"}
	after("retained", labelled, labelled)
	after("retained", unlabelled, unlabelled)
	after("static", labelled, labelled)
	after("static", unlabelled, nil)
}

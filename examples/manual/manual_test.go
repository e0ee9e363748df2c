package manual

import (
	"testing"

	"nswatch"
	"nswatch/nswatchtest"
)

func TestALabelMakesATenant(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{KeepLabels: []string{nswatch.AllLabels}})
	m.Label("acme") // It returns once every subscriber has answered.
	if record, err := m.Record("acme"); err != nil || !nswatch.IsManagedNamespace(record.Labels) {
		t.Error(record, err)
	}
}

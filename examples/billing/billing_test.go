package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch/nswatchtest"
)

func init() { recheck = time.Millisecond }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func line(event, name, uid string) string {
	return fmt.Sprintf(`{"time":"2026-01-05T10:00:00Z","event":%q,"name":%q,"uid":%q}`+"\n", event, name, uid)
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "ledger")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func ledgerWith(t *testing.T, text string) *ledger {
	t.Helper()
	book, err := openLedger(fileWith(t, text))
	must(t, err)
	t.Cleanup(func() { must(t, book.file.Close()) })
	return book
}

func tenant(name, uid string) *corev1.Namespace {
	labels := map[string]string{nswatch.ManagedNamespaceLabelKey: nswatch.ManagedNamespaceLabelValue}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid), Labels: labels}}
}

// clusterWith returns a synced manager with these tenants, given as name to UID.
func clusterWith(t *testing.T, tenants map[string]string) *nswatchtest.Manager {
	m := nswatchtest.New(t, nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
	m.List()
	for name, uid := range tenants {
		m.Apply(tenant(name, uid))
	}
	return m
}

func catchUp(t *testing.T, m nswatch.NamespaceManager, book *ledger) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, follow(ctx, m, book))
	must(t, m.WaitSettled(ctx))
}

// wantEntries compares the file with each name's entries, in order. Names come sorted.
func wantEntries(t *testing.T, book *ledger, want ...string) {
	t.Helper()
	text, err := os.ReadFile(book.file.Name())
	must(t, err)
	var entries []entry
	for line := range bytes.Lines(text) {
		var e entry
		must(t, json.Unmarshal(line, &e))
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.Name, b.Name) })
	var got []string
	for _, e := range entries {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", e.Event, e.Name, e.UID, e.Reason)))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the ledger has %q, want %q", got, want)
	}
}

func TestEachWayToLeaveClosesTheAccount(t *testing.T) {
	book, m := ledgerWith(t, ""), clusterWith(t, map[string]string{"a": "1", "b": "2", "c": "3", "d": "4"})
	catchUp(t, m, book)
	m.Unlabel("a")
	m.Label("a")
	m.Terminate("b")
	m.Delete("b")
	m.Delete("c")
	m.Apply(tenant("d", "5"))
	must(t, m.DispatchResync(t.Context(), "a"))
	wantEntries(t, book, "open a/1", "close a/1 unlabelled", "open a/1", "open b/2", "close b/2 terminating",
		"open c/3", "close c/3 deleted", "open d/4", "close d/4 recreated", "open d/5")
}

func TestARestartWritesExactlyWhatChangedMeanwhile(t *testing.T) {
	book := ledgerWith(t, line(opened, "stays", "1")+line(opened, "went", "2")+line(opened, "remade", "3"))
	catchUp(t, clusterWith(t, map[string]string{"stays": "1", "remade": "4", "came": "5"}), book)
	wantEntries(t, book, "open came/5", "open remade/3", "close remade/3 recreated", "open remade/4",
		"open stays/1", "open went/2", "close went/2 missed")
}

func TestACrashAtAnyByteLosesNothing(t *testing.T) {
	history := line(opened, "a", "1") + line(closed, "a", "1") + line(opened, "a", "2")
	for cut := range len(history) + 1 {
		for _, zeros := range []string{"", "\x00\x00\x00"} {
			book := ledgerWith(t, history[:cut]+zeros)
			m := clusterWith(t, map[string]string{"a": "2"})
			catchUp(t, m, book)
			must(t, m.Close())

			text, err := os.ReadFile(book.file.Name())
			must(t, err)
			whole := history[:strings.LastIndexByte(history[:cut], '\n')+1]
			if open := ledgerWith(t, string(text)).open; !strings.HasPrefix(string(text), whole) || !maps.Equal(open, map[string]string{"a": "2"}) {
				t.Fatalf("cut at byte %d, the ledger became:\n%s", cut, text)
			}
		}
	}
}

func TestNothingIsClosedBeforeTheFirstList(t *testing.T) {
	book, m := ledgerWith(t, line(opened, "a", "1")), nswatchtest.New(t, nswatch.Options{})
	m.Outage("connection refused")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := follow(ctx, m, book); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("follow returned %v, want it to wait", err)
	}
	wantEntries(t, book, "open a/1")
}

// fleeting shows a tenant once, and delivers nothing: it went before its add.
type fleeting struct {
	nswatch.NamespaceManager
	seen bool
}

func (f *fleeting) IsTenant(string) (is bool) {
	is, f.seen = !f.seen, true
	return is
}

func TestAListedTenantThatGoesBeforeItsAddIsClosed(t *testing.T) {
	book := ledgerWith(t, line(opened, "a", "1"))
	catchUp(t, &fleeting{NamespaceManager: clusterWith(t, nil)}, book)
	wantEntries(t, book, "open a/1", "close a/1 missed")
}

func TestRepeatsAndFailedWritesLeaveOneEntry(t *testing.T) {
	book := ledgerWith(t, "")
	a, working := &accounts{book: book}, book.file
	readOnly, err := os.Open(working.Name())
	must(t, err)
	defer func() { must(t, readOnly.Close()) }()
	for _, kind := range []nswatch.NamespaceEventType{nswatch.NamespaceEventAdded, nswatch.NamespaceEventRemoved} {
		event := nswatch.NamespaceEvent{Type: kind, Record: nswatch.NamespaceRecord{Name: "a", UID: "1"}}
		book.file = readOnly
		if a.handle(t.Context(), event) == nil {
			t.Errorf("%s was confirmed, but not written", kind)
		}
		book.file = working
		_, err := working.WriteString(`{"time":"20`)
		must(t, err)
		must(t, a.handle(t.Context(), event))
		must(t, a.handle(t.Context(), event))
	}
	wantEntries(t, book, "open a/1", "close a/1")
}

func TestAFileThatIsNoLedgerIsRefusedUnharmed(t *testing.T) {
	first := line(opened, "a", "1")
	for text, where := range map[string]string{
		"my notes, with no newline":    "line 1",
		"{}\n":                         "line 1",
		first + "{\"time\n" + first:    "line 2",
		first + first:                  "line 2",
		first + line(closed, "a", "2"): "line 2",
	} {
		path := fileWith(t, text)
		if _, err := openLedger(path); err == nil || !strings.Contains(err.Error(), where) {
			t.Errorf("%q: want an error about %s, got %v", text, where, err)
		}
		if after, err := os.ReadFile(path); err != nil || string(after) != text {
			t.Errorf("%q became %q (%v)", text, after, err)
		}
	}
}

func TestASecondWriterIsRefused(t *testing.T) {
	if _, err := openLedger(ledgerWith(t, "").file.Name()); err == nil || !strings.Contains(err.Error(), "other process") {
		t.Errorf("want a refusal, got %v", err)
	}
}

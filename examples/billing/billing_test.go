package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func usage(id, uid string, calls int) string {
	return fmt.Sprintf(`{"id":%q,"type":"io.fission.nswatch.usage","data":{"tenant":"a","uid":%q,"plan":"p","calls":%d}}`, id, uid, calls)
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

func post(t *testing.T, book *ledger, token string, status int, events ...string) {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader("["+strings.Join(events, ",")+"]"))
	r.Header.Set("Authorization", "Bearer "+token)
	if handler(book, "token").ServeHTTP(w, r); w.Code != status {
		t.Fatalf("got %d, want %d: %s", w.Code, status, w.Body)
	}
}

func wantLedger(t *testing.T, book *ledger, totals map[string]total, events ...string) {
	t.Helper()
	text, err := os.ReadFile(book.file.Name())
	must(t, err)
	if string(text) != strings.Join(events, "\n")+"\n" || !maps.Equal(book.totals(), totals) {
		t.Fatalf("the totals are %v, want %v, and the ledger is:\n%s", book.totals(), totals, text)
	}
}

func TestACrashAtAnyByteLosesAndRepeatsNothing(t *testing.T) {
	events := []string{usage("1", "old", 1), `{"id":"2","type":"of.a.later.release"}`, usage("3", "new", 20), usage("4", "new", 300)}
	history := strings.Join(events[:3], "\n") + "\n"
	for cut := range len(history) + 1 {
		book := ledgerWith(t, history[:cut]+strings.Repeat("\x00", cut%2*3))
		post(t, book, "token", 200, append(events, events[3])...)
		wantLedger(t, book, map[string]total{"a/old/p": {Calls: 1}, "a/new/p": {Calls: 320}}, events...)
	}
}

func TestABatchThatIsNotConfirmedCountsForNothing(t *testing.T) {
	book, event := ledgerWith(t, ""), usage("1", "u", 1)
	post(t, book, "wrong", 401, usage("2", "u", 10))
	post(t, book, "token", 400, usage("3", "u", 10), "{}")
	post(t, book, "token", 400, "{")

	working := book.file
	readOnly, err := os.Open(working.Name())
	must(t, err)
	book.file = readOnly
	post(t, book, "token", 503, event)
	book.file = working
	must(t, readOnly.Close())
	_, err = working.WriteString(event[:10])
	must(t, err)
	post(t, book, "token", 200, strings.ReplaceAll(event, ",", ",\n"))
	wantLedger(t, book, map[string]total{"a/u/p": {Calls: 1}}, event)
}

func TestAFileThatIsNoLedgerIsRefusedUnharmed(t *testing.T) {
	first := usage("1", "u", 1) + "\n"
	for text, where := range map[string]string{"my notes, with no newline": "line 1", "{}\n": "line 1", first + "{\"id\n" + first: "line 2"} {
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

func TestAStatementHasOneMonthOfOneTenant(t *testing.T) {
	var ledger, out strings.Builder
	for _, e := range [][4]string{
		{"usage", "u1", "01-31T23:59:59", `"tenant":"a","function":"f","calls":3,"durationMs":1500`},
		{"usage", "u1", "02-01T00:00:00", `"tenant":"a","function":"f","calls":100`},
		{"usage", "u2", "01-05T10:00:00", `"tenant":"a","function":"f","calls":7`},
		{"usage", "u3", "01-05T10:00:00", `"tenant":"b","function":"f","calls":100`},
		{"resources", "u1", "01-05T10:00:00", `"tenant":"a","function":"f","environment":"go","podSeconds":60,"cpuSeconds":6,"memoryByteSeconds":2147483648`},
		{"resources", "u1", "01-05T10:00:00", `"tenant":"a","kind":"build","environment":"go","buildSeconds":9`},
		{"resources", "u1", "01-05T10:00:00", `"tenant":"a","kind":"storage","storageBytes":1073741824`},
		{"resources", "u1", "01-05T10:30:00", `"tenant":"a","kind":"storage","storageBytes":2147483648`},
		{"resources", "u1", "01-05T11:00:00", `"tenant":"a","kind":"storage","storageBytes":1073741824`},
	} {
		fmt.Fprintf(&ledger, `{"id":"1","type":"io.fission.nswatch.%s","subject":%q,"time":"2026-%sZ","data":{%s}}`+"\n", e[0], e[1], e[2], e[3])
	}
	must(t, printStatement(&out, strings.NewReader(ledger.String()+`{"torn`), "a", "2026-01"))
	_, rows, _ := strings.Cut(out.String(), "\n")
	want := "u1 - a/environment/go 0 0.0 0 0.0 0.0 9 0.000 u1 - a/function/f 3 1.5 60 6.0 2.0 0 0.000 " +
		"u1 - a/storage 0 0.0 0 0.0 0.0 0 3.000 u2 - a/function/f 7 0.0 0 0.0 0.0 0 0.000"
	if strings.Join(strings.Fields(rows), " ") != want {
		t.Errorf("the statement is:\n%s", &out)
	}
	if err := printStatement(&out, strings.NewReader(""), "a", "January"); err == nil || !strings.Contains(err.Error(), "2026-01") {
		t.Errorf("want an error that shows a month, got %v", err)
	}
}

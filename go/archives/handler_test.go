package archives

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"nswatch"
)

// fake is a judge that takes everyone for acme, and a store that can fail. The
// real judge is tested against an API server, in tests/cluster.
type fake struct {
	files     map[string]string
	due       map[string]string
	failsFor  string
	judgeDown bool
	asked     nswatch.ArchiveRequest
	served    []string
}

func (f *fake) Has(name string) (bool, error) { return f.files[name] != "", nil }

func (f *fake) Get(name string) ([]byte, error) {
	content, exists := f.files[name]
	switch {
	case name == f.failsFor:
		return nil, errors.New("the disk is broken")
	case !exists:
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}

func (f *fake) Put(name string, content []byte) error {
	if name == f.failsFor {
		return errors.New("the disk is full")
	}
	f.files[name] = string(content)
	return nil
}

func (f *fake) AdmitArchiveRequest(_ context.Context, _ nswatch.ArchiveHost, request nswatch.ArchiveRequest) (nswatch.ArchiveVerdict, error) {
	if f.asked = request; f.judgeDown {
		return nswatch.ArchiveVerdict{}, nswatch.ErrClosed
	}
	_, archive, _ := strings.Cut(request.URI, "id=")
	return nswatch.ArchiveVerdict{URI: "/judged", Caller: "acme/1", Archive: archive}, nil
}

func (f *fake) MayUseArchive(_ context.Context, caller string, _ nswatch.ArchiveUse, record []byte) (bool, error) {
	return record == nil || string(record) == caller, nil
}

func (f *fake) ArchiveMigration(context.Context, nswatch.ArchiveHost, string) (nswatch.ArchiveMigration, error) {
	return nswatch.ArchiveMigration{Records: f.due, Marker: "done"}, nil
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	f.served = append(f.served, fmt.Sprintf("%s %s", r.URL, body))
	_, _ = io.WriteString(w, `{"id": "/store/new"}`)
}

// request makes one of a new handler, which migrates only when it is asked something.
func (f *fake) request(t *testing.T, method, uri string, body io.Reader, want int) string {
	t.Helper()
	config := Config{ArchiveHost: nswatch.ArchiveHost{Master: []byte("master")}, Judge: f, Store: f, Logger: slog.New(slog.DiscardHandler)}
	request, answer := httptest.NewRequest(method, uri, body), httptest.NewRecorder()
	request.Header.Set("X-Fission-Auth-Signature", "00")
	(&Handler{config: config, next: f, owners: newOwners(t.Context(), config)}).ServeHTTP(answer, request)
	if answer.Code != want {
		t.Errorf("%s %s: got %d %q, want %d", method, uri, answer.Code, answer.Body, want)
	}
	return answer.Body.String()
}

func TestAnUploadIsHashedAndItsIDComesOnlyWithItsRecord(t *testing.T) {
	f := &fake{files: map[string]string{}, failsFor: RecordOf("new")}
	if body := f.request(t, http.MethodPost, "/", strings.NewReader("abc"), http.StatusServiceUnavailable); strings.Contains(body, "/store/new") {
		t.Errorf("an archive with no owner was revealed: %s", body)
	}
	f.failsFor = ""
	f.request(t, http.MethodPost, "/", strings.NewReader("abc"), http.StatusOK)
	if f.files[RecordOf("new")] != "acme/1" || f.served[1] != "/judged abc" || !strings.HasPrefix(f.asked.BodySHA256, "ba7816bf") {
		t.Errorf("stored %q, served %q, asked %+v", f.files, f.served, f.asked)
	}
}

func TestWhatCannotBeToldIsRefused(t *testing.T) {
	for name, f := range map[string]*fake{
		"no judge":  {judgeDown: true},
		"no marker": {failsFor: markerName},
		"no record": {failsFor: RecordOf("a")},
	} {
		f.files = map[string]string{}
		f.request(t, http.MethodGet, "/?id=a", nil, http.StatusServiceUnavailable)
		f.request(t, http.MethodGet, "/healthz", nil, http.StatusOK)
		if len(f.served) != 1 {
			t.Errorf("%s: served %q", name, f.served)
		}
	}
	emptied := &fake{files: map[string]string{RecordOf("a"): ""}}
	emptied.request(t, http.MethodGet, "/?id=a", nil, http.StatusNotFound)
}

func TestAMigrationThatWasCutShortGoesOnAndReplacesNoOwner(t *testing.T) {
	f := &fake{
		files:    map[string]string{"a": "x", "half": "x", RecordOf("half"): "", "owned": "x", RecordOf("owned"): "beta/2", "_tenant_/acme/stock": "x"},
		due:      map[string]string{"_tenant_/acme/stock": "acme/1", "a": "acme/1", "half": "acme/1", "owned": "acme/1", "absent": "acme/1"},
		failsFor: RecordOf("a"),
	}
	want := maps.Clone(f.files)
	f.request(t, http.MethodGet, "/?id=half", nil, http.StatusServiceUnavailable)
	f.failsFor = ""
	f.request(t, http.MethodGet, "/?id=half", nil, http.StatusOK)
	want[RecordOf("a")], want[RecordOf("half")], want[markerName] = "acme/1", "acme/1", "done"
	want[RecordOf("_tenant_/acme/stock")] = "acme/1"
	if !maps.Equal(f.files, want) {
		t.Errorf("stored %q, want %q", f.files, want)
	}
}

func TestAnArchiveInANamespacesFolderHasAnOwnerWithNoUIDUnlessRecorded(t *testing.T) {
	const stock, ours = "_tenant_/acme/stock", "_tenant_/acme/ours"
	o := newOwners(t.Context(), Config{Store: &fake{files: map[string]string{stock: "x", ours: "x", RecordOf(ours): "acme/1"}}})
	for id, want := range map[string]string{"/store/" + stock: "acme/", ours: "acme/1", "_tenant_/acme/absent": ""} {
		if record, err := o.record(nameOf(id)); err != nil || record == nil || string(record) != want {
			t.Errorf("the record of %s is %q (%v), want %q", id, record, err, want)
		}
	}
}

// Package archives keeps tenants from each other's archives in Fission's storage service.
package archives

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"nswatch"
)

// tokenHeader is that of package calls.
const tokenHeader = "X-Fission-Tenant-Token"

// Config is what Wrap needs of the storage service.
type Config struct {
	nswatch.ArchiveHost
	// Judge is a manager of package native, opened with the role storagesvc.
	Judge nswatch.ArchiveJudge
	Store Store
	// InNamespace, if set, makes an upload go into a namespace's folder, as Fission's does from v1.27.
	InNamespace func(ctx context.Context, namespace string) context.Context
	// Cluster is needed to prune, to reclaim, and for an upload to a namespace that has no key yet.
	Cluster *Cluster
	// IsStatic, if set, reports whether Fission's own chart lists a namespace.
	IsStatic func(namespace string) bool
	// With Sizes and Limiter, which is the same manager, a tenant's uploads are held to its plan's storage.
	Sizes   *Sizes
	Limiter nswatch.TenantLimiter
	// Logger may be nil.
	Logger *slog.Logger
}

// Handler guards the storage service.
type Handler struct {
	config Config
	next   http.Handler
	owners *owners

	holdings holdings
}

// Wrap guards the storage service's routes. It verifies Fission's signatures too,
// so next must not. Until ctx ends, it gives the archives from before isolation
// their owners.
func Wrap(ctx context.Context, config Config, next http.Handler) *Handler {
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	if config.IsStatic == nil {
		config.IsStatic = func(string) bool { return false }
	}
	h := &Handler{config: config, next: next, owners: newOwners(ctx, config)}
	h.holdings.arriving = map[string]int64{}
	go h.owners.keepMigrated()
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		h.next.ServeHTTP(w, r)
		return
	}
	err := h.serve(w, r)
	var tooLarge *http.MaxBytesError
	if errors.As(err, &tooLarge) {
		http.Error(w, fmt.Sprintf("a signed request may have at most %d bytes", tooLarge.Limit), http.StatusRequestEntityTooLarge)
	} else if err != nil {
		h.config.Logger.Warn("cannot serve a request for an archive", "from", r.RemoteAddr, "error", err)
		http.Error(w, "cannot tell whether this request is allowed: the storage service's log says why", http.StatusServiceUnavailable)
	}
}

// serve has written nothing if it fails.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request) (err error) {
	request := nswatch.ArchiveRequest{
		Method:    r.Method,
		URI:       r.URL.RequestURI(),
		Received:  time.Now(),
		Timestamp: r.Header.Get("X-Fission-Auth-Timestamp"),
		Signature: r.Header.Get("X-Fission-Auth-Signature"),
		Namespace: r.Header.Get("X-Fission-Auth-Namespace"),
		Token:     r.Header.Get(tokenHeader),
	}
	// The core refuses an address that is missing, if it needs one.
	request.Peer, _, _ = net.SplitHostPort(r.RemoteAddr)
	r = r.Clone(r.Context())
	r.Header.Del(tokenHeader)
	if len(h.config.Master) > 0 && request.Signature != "" {
		if r.Body, request.BodySHA256, err = spool(w, r.Body); err != nil {
			return err
		}
		defer func() { _ = r.Body.Close() }()
	}
	verdict, err := h.config.Judge.AdmitArchiveRequest(r.Context(), h.config.ArchiveHost, request)
	if err != nil {
		return err
	}
	if verdict.Status != 0 {
		http.Error(w, verdict.Reason, verdict.Status)
		return nil
	}
	if query := r.URL.Query(); query.Has(strandedKey) {
		return h.serveStranded(w, r, verdict.Caller, query.Get(strandedKey))
	}
	if r.URL, err = url.ParseRequestURI(verdict.URI); err != nil {
		return err
	}
	if r.Method == http.MethodDelete {
		defer h.holdings.changed()
	}
	if verdict.Caller == "" {
		h.next.ServeHTTP(w, r)
		return nil
	}
	if _, err := h.owners.migrate(r.Context()); err != nil {
		return err
	}
	switch {
	case verdict.Archive != "":
		return h.use(w, r, verdict)
	case r.Method == http.MethodPost && request.Token != "" && (r.ContentLength < 0 || r.ContentLength > largestBody):
		http.Error(w, fmt.Sprintf("an upload must state its length, which may be at most %d bytes", largestBody), http.StatusRequestEntityTooLarge)
		return nil
	case r.Method == http.MethodPost:
		if h.config.InNamespace != nil && strings.HasPrefix(verdict.Caller, request.Namespace+"/") {
			r = r.WithContext(h.config.InNamespace(r.Context(), request.Namespace))
		}
		return h.upload(w, r, verdict.Caller)
	case r.Method == http.MethodGet:
		return h.list(w, r, verdict.Caller)
	}
	http.Error(w, "name an archive with ?id=", http.StatusBadRequest)
	return nil
}

func (h *Handler) use(w http.ResponseWriter, r *http.Request, verdict nswatch.ArchiveVerdict) error {
	use := nswatch.ArchiveDelete
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		use = nswatch.ArchiveRead
	}
	record, err := h.owners.record(verdict.Archive)
	if err != nil {
		return err
	}
	may, err := h.config.Judge.MayUseArchive(r.Context(), verdict.Caller, use, record)
	if err != nil {
		return err
	}
	if !may {
		// Fission's fetcher reports only the status, so the cause is found here.
		h.config.Logger.Info("refused an archive to a namespace that does not own it",
			"method", r.Method, "archive", verdict.Archive, "caller", verdict.Caller, "owners", string(record))
		http.Error(w, "there is no such archive", http.StatusNotFound)
		return nil
	}
	h.next.ServeHTTP(w, r)
	return nil
}

// upload reveals an archive's id only once its owner is stored. The pruner deletes
// one whose id nobody learnt.
func (h *Handler) upload(w http.ResponseWriter, r *http.Request, caller string) error {
	if name, lacksUID := strings.CutSuffix(caller, "/"); lacksUID && h.config.Cluster != nil {
		uid, err := h.config.Cluster.uidOf(r.Context(), name)
		if err != nil {
			return err
		}
		caller += uid
	}
	end, refusal, err := h.reserve(w, r, caller)
	if err != nil {
		return err
	}
	if refusal != "" {
		refuseUpload(w, r, refusal)
		return nil
	}
	defer end()
	var uploaded struct{ ID string }
	answer, err := h.ask(r, &uploaded)
	if err == nil && answer.status == http.StatusOK {
		err = h.config.Store.Put(RecordOf(nameOf(uploaded.ID)), []byte(caller))
	}
	if err == nil {
		answer.send(w)
	}
	return err
}

func (h *Handler) list(w http.ResponseWriter, r *http.Request, caller string) error {
	var ids []string
	answer, err := h.ask(r, &ids)
	if err != nil {
		return err
	}
	if answer.status == http.StatusOK {
		if ids, err = h.owners.listedFor(r.Context(), caller, ids); err != nil {
			return err
		}
		answer.Reset()
		if err := json.NewEncoder(answer).Encode(ids); err != nil {
			return err
		}
	}
	answer.send(w)
	return nil
}

// ask holds back the storage service's answer, and decodes one that is a success.
func (h *Handler) ask(r *http.Request, into any) (*heldAnswer, error) {
	answer := &heldAnswer{header: http.Header{}, status: http.StatusOK}
	h.next.ServeHTTP(answer, r)
	if answer.status != http.StatusOK {
		return answer, nil
	}
	if err := json.Unmarshal(answer.Bytes(), into); err != nil {
		return nil, fmt.Errorf("read the storage service's answer: %w", err)
	}
	return answer, nil
}

type heldAnswer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *heldAnswer) Header() http.Header    { return a.header }
func (a *heldAnswer) WriteHeader(status int) { a.status = status }

func (a *heldAnswer) send(w http.ResponseWriter) {
	w.WriteHeader(a.status)
	// It fails only if the caller has gone.
	_, _ = a.WriteTo(w)
}

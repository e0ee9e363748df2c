package archives

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// surveyLasts is how long another replica's changes may go unseen.
	surveyLasts = 10 * time.Second
	// envelope allows for what a multipart body has besides its file.
	envelope = 1 << 10
)

// Sizes measures the archives.
type Sizes struct {
	// List returns the id of every archive.
	List func() ([]string, error)
	// Of takes an archive's name in the Store, and returns an fs.ErrNotExist for one that is not there.
	Of func(name string) (int64, error)
}

// holdings knows how many bytes each owner stores. An archive with several owners counts for each.
type holdings struct {
	mu       sync.Mutex
	surveyed time.Time
	// changes is apart from the lock, so that only a tenant with a limit waits for a survey.
	changes atomic.Uint64
	// seen is how many of them the last survey knew of.
	seen uint64
	// sizes is by name. An archive never changes.
	sizes map[string]int64
	bytes map[string]int64
	// arriving has the bytes of each owner's uploads that are under way.
	arriving map[string]int64
}

func (h *holdings) changed() { h.changes.Add(1) }

// Changes grows whenever this replica may have changed the Holdings.
func (h *Handler) Changes() uint64 { return h.holdings.changes.Load() }

// Holdings returns the bytes that each owner stores. An owner is the text NAME/UID of a namespace.
func (h *Handler) Holdings(ctx context.Context) (map[string]int64, error) {
	h.holdings.mu.Lock()
	defer h.holdings.mu.Unlock()
	err := h.survey(ctx, surveyLasts)
	return maps.Clone(h.holdings.bytes), err
}

// survey needs the lock.
func (h *Handler) survey(ctx context.Context, lasts time.Duration) error {
	if changes := h.Changes(); changes != h.holdings.seen {
		h.holdings.seen, h.holdings.surveyed = changes, time.Time{}
	}
	if h.config.Sizes == nil || time.Since(h.holdings.surveyed) < lasts {
		return nil
	}
	ids, err := h.config.Sizes.List()
	if err != nil {
		return fmt.Errorf("list the archives: %w", err)
	}
	records, err := h.owners.recordsOf(ctx, ids)
	if err != nil {
		return err
	}
	sizes, bytes := map[string]int64{}, map[string]int64{}
	for id, record := range records {
		name := nameOf(id)
		size, isKnown := h.holdings.sizes[name]
		if !isKnown && len(record) > 0 {
			if size, err = h.config.Sizes.Of(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("measure the archive %s: %w", name, err)
			}
		}
		for _, owner := range strings.Fields(string(record)) {
			sizes[name], bytes[owner] = size, bytes[owner]+size
		}
	}
	h.holdings.surveyed, h.holdings.sizes, h.holdings.bytes = time.Now(), sizes, bytes
	return nil
}

// reserve makes room for an upload, or says why there is none. Call end once its record is stored, or it has failed.
func (h *Handler) reserve(w http.ResponseWriter, r *http.Request, owner string) (end func(), refusal string, _ error) {
	held := &h.holdings
	if h.config.Limiter == nil || h.config.Sizes == nil {
		return held.changed, "", nil
	}
	limits, err := h.config.Limiter.TenantLimits(namespaceOf(owner))
	if err != nil || limits.Storage == math.MaxInt64 {
		return held.changed, "", err
	}
	// Fission needs this header, but does not hold the body to it.
	size, _ := strconv.ParseInt(r.Header.Get("X-File-Size"), 10, 64)
	size = max(size, r.ContentLength-envelope, 0)
	held.mu.Lock()
	defer held.mu.Unlock()
	used := func() int64 { return held.bytes[owner] + held.bytes[namespaceOf(owner)+"/"] + held.arriving[owner] }
	lasts := surveyLasts
	if size > limits.Storage-used() {
		lasts = time.Second // Something may just have been pruned.
	}
	if err := h.survey(r.Context(), lasts); err != nil {
		return nil, "", err
	}
	if size > limits.Storage-used() {
		return nil, fmt.Sprintf("the tenant %s stores %d bytes, so %d more would pass its plan's storage of %d: delete some packages or archives",
			namespaceOf(owner), used(), size, limits.Storage), nil
	}
	r.Body = http.MaxBytesReader(w, r.Body, size+envelope)
	held.arriving[owner] += size
	return func() {
		held.mu.Lock()
		defer held.mu.Unlock()
		if held.arriving[owner] -= size; held.arriving[owner] == 0 {
			delete(held.arriving, owner)
		}
		held.changed()
	}, "", nil
}

// refuseUpload first reads what the caller is already sending. It would otherwise see a broken connection, and not the cause.
func refuseUpload(w http.ResponseWriter, r *http.Request, cause string) {
	if r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, r.Body, largestBody) // The answer is the same however that ends.
	}
	http.Error(w, cause, http.StatusRequestEntityTooLarge)
}

package archives

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/util/workqueue"

	"nswatch"
)

// strandedKey, in a query, names a namespace or is empty for all. GET then lists the stranded
// archives, and PATCH gives them to that namespace. The nswatch command sends both.
const strandedKey = "stranded"

// concurrentReads is for S3, where each record costs requests.
const concurrentReads = 16

// stranded is an archive that a Package names, and that its namespace could be given: it was an
// earlier namesake's, as after a restore, or was uploaded in nobody's name.
type stranded struct {
	Namespace string `json:"namespace"`
	Package   string `json:"package"`
	Archive   string `json:"archive"`
	// FormerOwner is empty if it has no owner.
	FormerOwner string `json:"formerOwner"`

	// given is the record that gives it to the namespace.
	given    string
	isUsable bool
}

func (h *Handler) serveStranded(w http.ResponseWriter, r *http.Request, caller, namespace string) error {
	gives := r.Method == http.MethodPatch
	switch {
	case caller != "":
		http.Error(w, "only an administrator may ask for stranded archives", http.StatusForbidden)
		return nil
	case r.Method != http.MethodGet && (!gives || namespace == ""):
		http.Error(w, "use GET, or PATCH with a namespace", http.StatusBadRequest)
		return nil
	case h.config.Cluster == nil:
		return errNoCluster
	}
	areApart, err := h.owners.migrate(r.Context())
	if err != nil {
		return err
	}
	cluster, err := h.config.Cluster.survey(r.Context())
	if err != nil {
		return err
	}
	if _, exists := cluster.namespaces[namespace]; gives && !exists {
		http.Error(w, fmt.Sprintf("there is no namespace %q", namespace), http.StatusNotFound)
		return nil
	}
	found, err := h.findStranded(r.Context(), cluster, namespace)
	if err != nil {
		return err
	}
	if gives {
		for _, one := range found {
			if err := h.owners.replace(one.Archive, one.given); err != nil {
				return fmt.Errorf("record the owner of the archive %s: %w", one.Archive, err)
			}
			h.config.Logger.Info("an administrator gave an archive to a namespace", "archive", one.Archive, "owners", one.given, "formerOwner", one.FormerOwner)
		}
	} else {
		found = slices.DeleteFunc(found, func(one stranded) bool { return one.isUsable || !areApart })
	}
	// It fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(map[string][]stranded{strandedKey: found})
	return nil
}

func (h *Handler) findStranded(ctx context.Context, cluster *survey, namespace string) ([]stranded, error) {
	var asked []reference
	for _, references := range cluster.references {
		for _, named := range references {
			if namespace == "" || named.namespace == namespace {
				asked = append(asked, named)
			}
		}
	}
	var mu sync.Mutex
	var failure error
	found := []stranded{}
	workqueue.ParallelizeUntil(ctx, concurrentReads, len(asked), func(i int) {
		one, err := h.strandedAt(ctx, cluster, asked[i])
		mu.Lock()
		defer mu.Unlock()
		if failure = cmp.Or(failure, err); one != nil {
			found = append(found, *one)
		}
	})
	slices.SortFunc(found, func(a, b stranded) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Archive, b.Archive), cmp.Compare(a.Package, b.Package))
	})
	found = slices.CompactFunc(found, func(a, b stranded) bool { return a.Namespace == b.Namespace && a.Archive == b.Archive })
	return found, cmp.Or(failure, ctx.Err())
}

// strandedAt returns nil unless the archive is stranded.
func (h *Handler) strandedAt(ctx context.Context, cluster *survey, named reference) (*stranded, error) {
	archive := named.archive
	record, err := h.owners.record(archive)
	caller, owners := cluster.ownerIn(named.namespace), strings.Fields(string(record))
	if err != nil || slices.Contains(owners, caller) {
		return nil, err
	}
	one := &stranded{Namespace: named.namespace, Package: named.pkg, Archive: archive, given: caller}
	isAnothers := func(other reference) bool { return other.namespace != named.namespace }
	switch i := slices.IndexFunc(owners, func(owner string) bool { return namespaceOf(owner) == named.namespace }); {
	case i >= 0:
		one.FormerOwner, owners[i] = owners[i], caller
		one.given = strings.Join(owners, "\n")
	case len(owners) > 0, !h.config.IsStatic(named.namespace) && slices.ContainsFunc(cluster.references[path.Base(archive)], isAnothers):
		return nil, nil
	}
	if exists, err := h.config.Store.Has(archive); err != nil || !exists {
		return nil, err
	}
	one.isUsable, err = h.config.Judge.MayUseArchive(ctx, caller, nswatch.ArchiveRead, record)
	// A bucket's URL is read whoever owns the archive, but the pruner goes by its owner.
	one.isUsable = one.isUsable || named.isDirect && len(owners) == 0
	return one, err
}

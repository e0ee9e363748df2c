package archives

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"nswatch"
)

const ledgerName = "pruned" + recordSuffix

var errNoCluster = errors.New("the guard's Config has no Cluster")

// ledger is what one run of the pruner tells the next.
type ledger struct {
	// Deleted has the time at which each owner was first found deleted.
	Deleted map[string]time.Time `json:"deleted"`
	// Holders stand in for the owners of each archive that has none. They get no right to it.
	Holders map[string][]string `json:"holders"`
}

// pruning is one run.
type pruning struct {
	*owners
	*survey
	areApart   bool
	keep       time.Duration
	last, next ledger
}

// Prune removes the archives that no Package names in a namespace that may read them. It
// spares those of a deleted namespace for the time keep, and every file that is no archive.
// List the ids before the call, and leave out those whose Packages may be still to come.
func (h *Handler) Prune(ctx context.Context, ids []string, keep time.Duration, remove func(id string) error) (err error) {
	defer h.holdings.changed()
	if h.config.Cluster == nil {
		return errNoCluster
	}
	p := pruning{owners: h.owners, keep: keep, next: ledger{map[string]time.Time{}, map[string][]string{}}}
	if p.areApart, err = p.migrate(ctx); err != nil {
		return err
	}
	stored, err := p.read(ledgerName)
	if err != nil {
		return err
	}
	// One that was cut short only makes the time start anew.
	_ = json.Unmarshal(stored, &p.last)
	if p.survey, err = p.Cluster.survey(ctx); err != nil {
		return err
	}
	var firstFailure error
	for _, id := range ids {
		archive, isInside := strings.CutPrefix(id, p.IDPrefix)
		if !isInside || !archiveName.MatchString(archive) {
			continue
		}
		isWanted, err := p.isWanted(ctx, archive)
		if err == nil && !isWanted {
			p.Logger.Info("deleting an archive that nobody uses", "archive", archive)
			err = remove(id)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && firstFailure == nil {
			firstFailure = fmt.Errorf("prune %s: %w", archive, err)
		}
	}
	next, err := json.Marshal(p.next)
	if err == nil && !bytes.Equal(next, stored) {
		err = p.Store.Put(ledgerName, next)
	}
	return errors.Join(firstFailure, err)
}

func (p *pruning) isWanted(ctx context.Context, archive string) (isWanted bool, _ error) {
	holders := p.last.Holders[archive]
	defer func() {
		if len(holders) > 0 {
			p.next.Holders[archive] = holders
		}
	}()
	record, err := p.record(archive)
	if err != nil {
		return false, err
	}
	hasOwner, isNew := len(record) > 0, len(holders) == 0
	owners := holders
	if hasOwner {
		owners, holders = strings.Fields(string(record)), nil
	}
	for _, named := range p.references[path.Base(archive)] {
		caller := p.ownerIn(named.namespace)
		counts := !p.areApart || p.IsStatic(named.namespace) || !hasOwner && (isNew || named.isDirect) ||
			slices.ContainsFunc(owners, func(owner string) bool { return p.mayBe(owner, named.namespace) })
		if !counts {
			if counts, err = p.Judge.MayUseArchive(ctx, caller, nswatch.ArchiveRead, record); err != nil {
				return false, err
			}
		}
		if counts && !hasOwner && !slices.Contains(holders, caller) {
			holders = append(holders, caller)
		}
		isWanted = isWanted || counts
	}
	for _, owner := range owners {
		if !p.isDeleted(owner) {
			continue
		}
		since, isKnown := p.last.Deleted[owner]
		if !isKnown {
			since = time.Now()
		}
		p.next.Deleted[owner] = since
		isWanted = isWanted || time.Since(since) < p.keep
	}
	return isWanted, nil
}

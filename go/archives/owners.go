package archives

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"nswatch"
	"nswatch/internal/backoff"
)

// Store reads and writes small files beside the archives. A name has a slash only
// if it is in a namespace's folder.
type Store interface {
	Has(name string) (bool, error)
	// Get returns an fs.ErrNotExist for a file that is not there.
	Get(name string) ([]byte, error)
	Put(name string, content []byte) error
}

const (
	recordSuffix = ".nswatch-owners"
	markerName   = "migrated" + recordSuffix
	// tenantFolders holds a folder for each namespace, from Fission v1.27.
	tenantFolders = "_tenant_/"
)

// IsRecord reports whether an id is that of a file which this package stored. The
// storage service must leave those out of its list, or its pruner deletes them.
func IsRecord(id string) bool { return strings.HasSuffix(id, recordSuffix) }

// RecordOf returns the id of the file that says whose an archive is. The storage
// service should delete it after the archive, if it exists.
func RecordOf(id string) string { return id + recordSuffix }

// owners keeps the records.
type owners struct {
	Config
	ctx context.Context

	// migrating is a lock that a request can stop waiting for. It guards marker.
	migrating chan struct{}
	marker    *string

	listing sync.Mutex
	// listed has the records of the last list. A record seldom changes, and on S3 each costs requests.
	listed map[string][]byte
}

func newOwners(ctx context.Context, config Config) *owners {
	return &owners{Config: config, ctx: ctx, migrating: make(chan struct{}, 1)}
}

// read returns nil only for a file that is not there.
func (o *owners) read(name string) ([]byte, error) {
	content, err := o.Store.Get(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return append([]byte{}, content...), nil
}

// nameOf returns the name under which the Store has an archive.
func nameOf(id string) string {
	if _, inFolder, found := strings.Cut(id, tenantFolders); found {
		return tenantFolders + inFolder
	}
	return path.Base(id)
}

// record gives what stock Fission has put into a namespace's folder an owner with no UID.
func (o *owners) record(archive string) ([]byte, error) {
	record, err := o.read(RecordOf(archive))
	owner, inFolder := strings.CutPrefix(path.Dir(archive), tenantFolders)
	if !inFolder || record != nil || err != nil {
		return record, err
	}
	if exists, err := o.Store.Has(archive); err != nil || !exists {
		// Not nil, which would let anyone ask for it.
		return []byte{}, err
	}
	return []byte(owner + "/"), nil
}

// recordsOf takes the ids of all archives.
func (o *owners) recordsOf(ctx context.Context, ids []string) (map[string][]byte, error) {
	o.listing.Lock()
	defer o.listing.Unlock()
	records := map[string][]byte{}
	for _, id := range ids {
		record, err := o.listed[id], ctx.Err()
		if len(record) == 0 && err == nil {
			record, err = o.record(nameOf(id))
		}
		if err != nil {
			return nil, err
		}
		records[id] = record
	}
	o.listed = records
	return records, nil
}

func (o *owners) listedFor(ctx context.Context, caller string, ids []string) ([]string, error) {
	records, err := o.recordsOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	own := []string{}
	for _, id := range ids {
		may, err := o.Judge.MayUseArchive(ctx, caller, nswatch.ArchiveList, records[id])
		if err != nil {
			return nil, err
		}
		if may {
			own = append(own, id)
		}
	}
	return own, nil
}

// keepMigrated migrates as soon as isolation begins, so that no later Package counts.
func (o *owners) keepMigrated() {
	for retry, failures := backoff.New(time.Second, 30*time.Second), 0; ; {
		_, err := o.migrate(o.ctx)
		if err == nil {
			retry, failures = backoff.New(time.Second, 30*time.Second), 0
		} else if failures++; failures > 1 && o.ctx.Err() == nil {
			// The first try often comes before the chart's settings.
			o.Logger.Warn("cannot tell whether archives need owners, or cannot record them; trying again", "error", err)
		}
		if !retry.Wait(o.ctx, err) {
			return
		}
	}
}

// migrate reports whether archives are kept apart at all.
func (o *owners) migrate(ctx context.Context) (areApart bool, _ error) {
	select {
	case o.migrating <- struct{}{}:
		defer func() { <-o.migrating }()
	case <-ctx.Done():
		return false, fmt.Errorf("the owners of older archives are still being recorded: %w", ctx.Err())
	}
	if o.marker == nil {
		stored, err := o.read(markerName)
		if err != nil {
			return false, err
		}
		marker := string(stored)
		o.marker = &marker
	}
	due, err := o.Judge.ArchiveMigration(o.ctx, o.ArchiveHost, *o.marker)
	if err != nil || due.Marker == *o.marker {
		return due.Marker != "", err
	}
	for archive, record := range due.Records {
		if err := o.adopt(archive, record); err != nil {
			return false, fmt.Errorf("record the owner of the archive %s: %w", archive, err)
		}
	}
	if err := o.Store.Put(markerName, []byte(due.Marker)); err != nil {
		return false, fmt.Errorf("write %s: %w", markerName, err)
	}
	o.marker = &due.Marker
	o.Logger.Info("the isolation of archives has changed", "isolation", due.Marker, "archivesInPackages", len(due.Records))
	return due.Marker != "", nil
}

func (o *owners) adopt(archive, record string) error {
	// An empty record is from a migration that was cut short.
	if stored, err := o.record(archive); err != nil || len(stored) > 0 && string(stored) != namespaceOf(record)+"/" {
		return err
	}
	if exists, err := o.Store.Has(archive); err != nil || !exists {
		return err
	}
	return o.replace(archive, record)
}

func (o *owners) replace(archive, record string) error {
	o.listing.Lock()
	defer o.listing.Unlock()
	o.listed = nil
	return o.Store.Put(RecordOf(archive), []byte(record))
}

func namespaceOf(owner string) string {
	name, _, _ := strings.Cut(owner, "/")
	return name
}

// Package storage keeps tenants' archives and keys apart: in the storage service, and in the
// roles that sign requests to tenants' pods.
package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"nswatch"
	"nswatch/archives"
	"nswatch/bundle"
)

// Storage guards the storage service.
type Storage struct {
	*bundle.Runtime
	cluster *archives.Cluster
	guard   atomic.Pointer[archives.Handler]
	// held has the bytes of each owner, as of the last survey.
	held atomic.Pointer[map[string]int64]
}

// Start takes the place of the runtime's, since the storage service has no informers, and does not wait for the cluster.
func Start(r *bundle.Runtime) (*Storage, error) {
	// Close fails only on a manager that is closed already.
	context.AfterFunc(r.Context, func() { _ = r.Manager.Close() })
	s := &Storage{Runtime: r}
	if r.RESTConfig != nil {
		var err error
		if s.cluster, err = archives.NewCluster(r.RESTConfig); err != nil {
			return nil, err
		}
	}
	r.Add(bundle.Hooks{Collectors: []prometheus.Collector{storedBytes{s}}})
	err := r.PublishStatus()
	for _, feature := range []string{nswatch.FeatureArchives, nswatch.FeatureStorage, nswatch.FeatureIsolation, nswatch.FeatureBilling, nswatch.FeatureCustomers} {
		err = errors.Join(err, r.Manager.AnnounceFeature(feature))
	}
	return s, err
}

// Files is where the storage service keeps archives.
type Files struct {
	Size func(name string) (int64, error)
	Open func(name string) (io.ReadCloser, error)
	Put  func(name string, content io.Reader, size int64) (id string, _ error)
	// NotFound is the error of Size or Open for a file that is not there.
	NotFound error
}

// Service is what the glue knows of the storage service.
type Service struct {
	Files Files
	// List returns the id of every archive.
	List func() ([]string, error)
	// Folder holds the archives among the Files.
	Folder string
	// LocalFolder is set if they are on a volume. It is then what an archive's id begins with.
	LocalFolder       string
	Master, OldMaster []byte
	// InNamespace is that of archives.Config.
	InNamespace func(ctx context.Context, namespace string) context.Context
}

// Guard lets each tenant use only its own archives.
func (s *Storage) Guard(ctx context.Context, service Service, routes http.Handler) http.Handler {
	host := nswatch.ArchiveHost{Master: service.Master, OldMaster: service.OldMaster,
		DefaultPodNamespaces: nswatch.ApplySnapshotOptions(nil, nswatch.WithFunctionNs(), nswatch.WithBuilderNs())}
	// An id is a name joined to a folder, which on S3 may be empty.
	host.IDPrefix = Inside(cmp.Or(service.LocalFolder, service.Folder))
	store := records{service.Files, service.Folder}
	guard := archives.Wrap(ctx, archives.Config{
		ArchiveHost: host, Judge: s.Manager, Store: store, InNamespace: service.InNamespace, Logger: s.Logger,
		Cluster: s.cluster, IsStatic: s.IsStatic, Limiter: s.Manager, Sizes: &archives.Sizes{List: service.List, Of: store.size},
	}, routes)
	s.guard.Store(guard)
	go s.survey(ctx, guard)
	return guard
}

// Prune takes the place of a run of Fission's pruner. list leaves out what has only just been uploaded.
func (s *Storage) Prune(ctx context.Context, list func() ([]string, error), remove func(id string) error) {
	guard := s.guard.Load()
	if guard == nil {
		return
	}
	ids, listErr := list()
	limits, err := s.Manager.TimeLimits()
	if err = errors.Join(listErr, err); err == nil {
		err = guard.Prune(ctx, ids, limits.KeepArchives, remove)
	}
	if err != nil && ctx.Err() == nil {
		s.Logger.Error("cannot prune every unused archive; the next run tries again", "error", err)
	}
}

// Inside turns a folder into a prefix that matches no other folder's files. S3 compares prefixes as text.
func Inside(folder string) string {
	prefix, _ := path.Split(path.Join(folder, "name"))
	return prefix
}

// records keeps the owners' records beside the archives.
type records struct {
	files  Files
	folder string
}

func (r records) size(name string) (int64, error) {
	size, err := r.files.Size(path.Join(r.folder, name))
	if errors.Is(err, r.files.NotFound) {
		return 0, fs.ErrNotExist
	}
	return size, err
}

func (r records) Has(name string) (bool, error) {
	_, err := r.size(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (r records) Get(name string) ([]byte, error) {
	file, err := r.files.Open(path.Join(r.folder, name))
	if errors.Is(err, r.files.NotFound) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

func (r records) Put(name string, content []byte) error {
	_, err := r.files.Put(path.Join(r.folder, name), bytes.NewReader(content), int64(len(content)))
	return err
}

// OnlyArchives keeps the records from the list of archives, and so from the pruner.
func OnlyArchives[T any](files []T, id func(T) string) []T {
	return slices.DeleteFunc(files, func(file T) bool { return archives.IsRecord(id(file)) })
}

// Remove deletes an archive, and then its record. remove fails with notFound for a file that is not there.
func Remove(id string, remove func(id string) error, notFound error) error {
	if err := remove(id); err != nil {
		return err
	}
	if err := remove(archives.RecordOf(id)); !errors.Is(err, notFound) {
		return err
	}
	return nil
}

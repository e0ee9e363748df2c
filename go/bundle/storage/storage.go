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

	"nswatch"
	"nswatch/archives"
	"nswatch/bundle"
)

// Storage guards the storage service.
type Storage struct{ *bundle.Runtime }

// Start takes the place of the runtime's, since the storage service has no informers, and does not wait for the cluster.
func Start(r *bundle.Runtime) (*Storage, error) {
	// Close fails only on a manager that is closed already.
	context.AfterFunc(r.Context, func() { _ = r.Manager.Close() })
	return &Storage{r}, r.Manager.AnnounceFeature(nswatch.FeatureArchives)
}

// Files is where the storage service keeps archives.
type Files struct {
	Has  func(name string) (bool, error)
	Open func(name string) (io.ReadCloser, error)
	Put  func(name string, content io.Reader, size int64) (id string, _ error)
	// NotFound is the error of Has or Open for a file that is not there.
	NotFound error
}

// Service is what the glue knows of the storage service.
type Service struct {
	Files Files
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
	host.IDPrefix, _ = path.Split(path.Join(cmp.Or(service.LocalFolder, service.Folder), "name"))
	return archives.Wrap(ctx, archives.Config{
		ArchiveHost: host, Judge: s.Manager, Store: records{service.Files, service.Folder}, InNamespace: service.InNamespace, Logger: s.Logger,
	}, routes)
}

// records keeps the owners' records beside the archives.
type records struct {
	files  Files
	folder string
}

func (r records) Has(name string) (bool, error) {
	exists, err := r.files.Has(path.Join(r.folder, name))
	if errors.Is(err, r.files.NotFound) {
		return false, nil
	}
	return exists, err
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

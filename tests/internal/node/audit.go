package node

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Request is one that a ServiceAccount made of the API server. A watch appears
// when it starts and again when it ends.
type Request struct {
	Verb, Stage string
	User        struct{ Username string }
	ObjectRef   struct{ Resource, Namespace, Name string }
}

// Namespace is the one that the request was in, or about.
func (r Request) Namespace() string {
	if r.ObjectRef.Resource == "namespaces" {
		return r.ObjectRef.Name
	}
	return r.ObjectRef.Namespace
}

// IsWrite tells whether the request asked for a change.
func (r Request) IsWrite() bool { return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) }

func (n Node) auditLog() string { return filepath.Join(n.Dir, "audit.log") }

// AuditMark returns the present end of the audit log, for Requests.
func (n Node) AuditMark() (int64, error) {
	info, err := os.Stat(n.auditLog())
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Requests returns those that were logged after a mark.
func (n Node) Requests(mark int64) (requests []Request, err error) {
	file, err := os.Open(n.auditLog())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	decoder := json.NewDecoder(io.NewSectionReader(file, mark, 1<<62))
	for {
		var request Request
		if err := decoder.Decode(&request); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return requests, nil // The last line may be half written.
		} else if err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
}

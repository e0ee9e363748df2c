package cluster_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// request is what a proxy saw. Its verb is list, watch, or an HTTP method.
type request struct {
	verb, namespace, resource, name string
	query                           url.Values
}

func describe(r *http.Request) request {
	seen := request{verb: r.Method, query: r.URL.Query()}
	_, path, _ := strings.Cut(r.URL.Path, "/v1/")
	parts := strings.Split(path, "/")
	if parts[0] == "namespaces" && len(parts) > 1 {
		seen.namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" {
			parts = parts[2:]
		}
	}
	seen.resource = parts[0]
	switch {
	case len(parts) > 1:
		seen.name = parts[1]
	case seen.query.Has("watch"):
		seen.verb = "watch"
	case r.Method == http.MethodGet:
		seen.verb = "list"
	default:
		body, _ := io.ReadAll(r.Body) // The API server will refuse a part of one.
		r.Body = io.NopCloser(bytes.NewReader(body))
		var object metav1.PartialObjectMetadata
		_ = json.Unmarshal(body, &object) // A review has no name.
		seen.name = object.Name
	}
	return seen
}

// isWrite leaves out reviews, which store nothing, and the Leases by which roles announce themselves.
func (r request) isWrite() bool {
	return r.namespace != "" && r.resource != "leases" && !slices.Contains([]string{"list", "watch", http.MethodGet}, r.verb)
}

// proxy records each request to the API server, and may answer in its place.
type proxy struct {
	*cluster.Proxy

	mu   sync.Mutex
	seen []request
}

// newProxy passes a request on unless failure, which may be nil, gives it an HTTP status.
func newProxy(t *testing.T, failure func(request) int) *proxy {
	t.Helper()
	p := &proxy{}
	var err error
	p.Proxy, err = plane.StartProxy(func(r *http.Request) int {
		seen := describe(r)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seen = append(p.seen, seen)
		if failure == nil {
			return 0
		}
		return failure(seen)
	})
	testutil.Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// carries sends a manager's requests through the proxy.
func (p *proxy) carries(_ *testing.T, options *nswatch.Options) {
	options.RESTConfig.Host = p.URL
}

// requests returns those so far that match, in order.
func (p *proxy) requests(matches func(request) bool) []request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(r request) bool { return !matches(r) })
}

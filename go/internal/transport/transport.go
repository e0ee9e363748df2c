// Package transport stands between a shared role and what tenants can fill: the API server, and their pods.
package transport

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type wrapper struct {
	next      http.RoundTripper
	roundTrip func(*http.Request) (*http.Response, error)
}

func (w wrapper) RoundTrip(r *http.Request) (*http.Response, error) { return w.roundTrip(r) }

// WrappedRoundTripper lets client-go close idle connections.
func (w wrapper) WrappedRoundTripper() http.RoundTripper { return w.next }

// target is what a request to the API server is about.
type target struct{ group, namespace, resource, name, subresource string }

func targetOf(r *http.Request) (t target) {
	// A proxy may have put a path of its own in front.
	path := strings.Split(r.URL.Path, "/")
	root := slices.IndexFunc(path, func(segment string) bool { return segment == "api" || segment == "apis" })
	if root < 0 {
		return t
	}
	path = append(path[root:], make([]string, 7)...)
	if path[0] == "apis" {
		t.group, path = path[1], path[1:]
	}
	if path = path[2:]; path[0] == "namespaces" && path[2] != "" {
		t.namespace, path = path[1], path[2:]
	}
	t.resource, t.name, t.subresource = path[0], path[1], path[2]
	return t
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func readAndClose(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	return io.ReadAll(body)
}

func setBody(response *http.Response, body []byte) {
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if response.Header.Get("Content-Length") != "" {
		response.Header.Set("Content-Length", strconv.Itoa(len(body)))
	}
}

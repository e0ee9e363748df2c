package transport

import (
	"fmt"
	"io"
	"net/http"
)

// FromPod is for calls to a tenant's fetcher or builder, which the tenant can replace. An answer
// over limit bytes is an error. A redirect is not followed, since the role can reach every tenant's pods.
func FromPod(next http.RoundTripper, limit int64) http.RoundTripper {
	return readAtOnce(next, limit, func(response *http.Response, rest io.Reader) error {
		response.Header.Del("Location")
		if n, _ := io.CopyN(io.Discard, rest, 1); n > 0 {
			return fmt.Errorf("the pod's answer is longer than %d bytes", limit)
		}
		return nil
	})
}

// skipped is how much more of a function's answer is awaited, since hanging up may cancel its work.
const skipped = 64 << 20

// FromFunction keeps the first limit bytes of each answer. A longer one is no error, which would repeat the call.
func FromFunction(next http.RoundTripper, limit int64) http.RoundTripper {
	return readAtOnce(next, limit, func(_ *http.Response, rest io.Reader) error {
		_, _ = io.CopyN(io.Discard, rest, skipped)
		return nil
	})
}

// readAtOnce also frees the connection of an answer that its caller never closes.
func readAtOnce(next http.RoundTripper, limit int64, finish func(_ *http.Response, rest io.Reader) error) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		whole := response.Body
		defer func() { _ = whole.Close() }()
		kept, err := io.ReadAll(io.LimitReader(whole, limit))
		if err == nil {
			err = finish(response, whole)
		}
		if err != nil {
			return nil, err
		}
		setBody(response, kept)
		return response, nil
	}}
}

package bundle

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"nswatch/internal/transport"
)

const (
	fetcherAnswerBytes = 256 << 10
	// A builder's answer holds the build's log, of which the API server stores less than this.
	builderAnswerBytes = 4 << 20
)

// FetcherClient returns a copy of client that caps each answer, and follows no redirect.
func FetcherClient(client *http.Client) *http.Client {
	wary := *client
	wary.Transport = transport.FromPod(client.Transport, fetcherAnswerBytes)
	return &wary
}

// BuilderTransport does the same for the calls to a builder.
func BuilderTransport(next http.RoundTripper) http.RoundTripper {
	return transport.FromPod(next, builderAnswerBytes)
}

// ScreenAdmission stands before a handler of Fission's webhook, which has no Runtime.
func ScreenAdmission(scheme *runtime.Scheme, next http.Handler) http.Handler {
	return transport.Admission(scheme, next)
}

package customer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// repeating has client-go repeat a create that failed only because Kubernetes was recounting
// a quota, such as the one that every tenant has on its objects.
type repeating struct{ next http.RoundTripper }

func (t repeating) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err != nil || r.Method != http.MethodPost || response.StatusCode != http.StatusConflict {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Reason == metav1.StatusReasonConflict && status.Details != nil && status.Details.Kind == "resourcequotas" {
		response.StatusCode = http.StatusTooManyRequests
		response.Header.Set("Retry-After", "1")
	}
	return response, nil
}

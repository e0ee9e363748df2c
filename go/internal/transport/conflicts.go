package transport

import (
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RepeatCreates has client-go repeat a create that failed only because Kubernetes was recounting
// a quota, such as the one that every tenant has on its objects.
func RepeatCreates(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil || r.Method != http.MethodPost || response.StatusCode != http.StatusConflict {
			return response, err
		}
		body, err := readAndClose(response.Body)
		if err != nil {
			return nil, err
		}
		setBody(response, body)
		var status metav1.Status
		if json.Unmarshal(body, &status) == nil && status.Reason == metav1.StatusReasonConflict && status.Details != nil && status.Details.Kind == "resourcequotas" {
			response.StatusCode = http.StatusTooManyRequests
			response.Header.Set("Retry-After", "1")
		}
		return response, nil
	}}
}

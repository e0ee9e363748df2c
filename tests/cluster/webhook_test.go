package cluster_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

type admissionRequest = admissionv1.AdmissionRequest

// A reviewer admits a write, with a JSON patch if it returns one, or refuses it
// with an error. Its context ends when the API server stops waiting.
type reviewer func(ctx context.Context, write *admissionRequest) (patch string, err error)

const webhookProbe = "webhook-probe"

// serveWebhook has the API server ask review, on loopback, about each write of a
// ServiceAccount to a namespace or to a kind that the provisioner makes.
func serveWebhook(t *testing.T, review reviewer) {
	t.Helper()
	server := httptest.NewUnstartedServer(review)
	server.EnableHTTP2 = true
	server.StartTLS()
	configuration := parse[registrationv1.MutatingWebhookConfiguration](t, fmt.Sprintf(`
metadata: {name: neighbour}
webhooks:
  - name: neighbour.example.com
    clientConfig: {url: %q}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    rules:
      - apiGroups: ["", rbac.authorization.k8s.io, networking.k8s.io]
        apiVersions: [v1]
        resources: [namespaces, serviceaccounts, rolebindings, networkpolicies, resourcequotas, limitranges, configmaps]
        operations: [CREATE, UPDATE, DELETE]
    matchConditions:
      - name: accounts
        expression: '"system:serviceaccounts" in request.userInfo.groups || request.?name.orValue("") == %q'
`, server.URL, webhookProbe))
	configuration.Webhooks[0].ClientConfig.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	probe := func() error {
		return errOf(plane.Client.CoreV1().ConfigMaps("default").Create(context.Background(), &corev1.ConfigMap{ObjectMeta: named(webhookProbe)}, dryCreate))
	}

	configurations := plane.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	testutil.Check(t, errOf(configurations.Create(t.Context(), configuration, metav1.CreateOptions{})))
	t.Cleanup(func() {
		testutil.Check(t, configurations.Delete(context.Background(), configuration.Name, metav1.DeleteOptions{}))
		testutil.Check(t, cluster.Eventually(context.Background(), probe))
		server.CloseClientConnections()
		server.Close()
	})
	testutil.Eventually(t, func() error { return refusal(probe(), "the webhook is in force") })
}

func (review reviewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var exchange admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&exchange); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	patch, err := "", errors.New("the webhook is in force")
	if exchange.Request.Name != webhookProbe {
		patch, err = review(r.Context(), exchange.Request)
	}
	response := &admissionv1.AdmissionResponse{UID: exchange.Request.UID, Allowed: err == nil}
	if err != nil {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Message: err.Error()}
	} else if patch != "" {
		kind := admissionv1.PatchTypeJSONPatch
		response.Patch, response.PatchType = []byte(patch), &kind
	}
	exchange.Request, exchange.Response = nil, response
	_ = json.NewEncoder(w).Encode(exchange) // The API server may have stopped waiting.
}

// stamp returns a patch that adds a label and an annotation of this name to the written object.
func stamp(write *admissionRequest, key string) (string, error) {
	var object metav1.PartialObjectMetadata
	if write.Operation == admissionv1.Delete {
		return "", nil
	}
	if err := json.Unmarshal(write.Object.Raw, &object); err != nil {
		return "", err
	}
	metav1.SetMetaDataLabel(&object.ObjectMeta, key, string(write.UID))
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, string(write.UID))
	patch, err := json.Marshal([]map[string]any{
		{"op": "add", "path": "/metadata/labels", "value": object.Labels},
		{"op": "add", "path": "/metadata/annotations", "value": object.Annotations},
	})
	return string(patch), err
}

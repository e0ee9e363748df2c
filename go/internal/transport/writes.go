package transport

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

var workloads = []string{"deployments", "services", "horizontalpodautoscalers"}

// Writes sees the workloads that a role makes or replaces, on their way to the API server.
type Writes struct {
	// Edit may change a Deployment.
	Edit func(namespace string, deployment *appsv1.Deployment)
	// Refused hears why the API server finds a workload invalid or forbids it, for its owner among Fission's objects.
	Refused func(kind string, owner metav1.Object, why string)
}

// Wrap is for rest.Config.Wrap.
func (s Writes) Wrap(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		t := targetOf(r)
		if r.Method != http.MethodPost && r.Method != http.MethodPut || r.Body == nil || t.subresource != "" || !slices.Contains(workloads, t.resource) {
			return next.RoundTrip(r)
		}
		r, workload, err := s.edited(r, t.namespace)
		if err != nil {
			return nil, fmt.Errorf("check what is written to %s: %w", t.resource, err)
		}
		response, err := next.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusUnprocessableEntity && response.StatusCode != http.StatusForbidden {
			return response, err
		}
		body, err := readAndClose(response.Body)
		if err != nil {
			return nil, err
		}
		setBody(response, body)
		s.report(t.namespace, workload, body)
		return response, nil
	}}
}

func (s Writes) edited(r *http.Request, namespace string) (*http.Request, metav1.Object, error) {
	body, err := readAndClose(r.Body)
	if err != nil {
		return nil, nil, err
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	workload, isObject := object.(metav1.Object)
	format, isKnown := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), r.Header.Get("Content-Type"))
	if !isObject || !isKnown {
		return nil, nil, fmt.Errorf("it is a %T in %q", object, r.Header.Get("Content-Type"))
	}
	if deployment, ok := object.(*appsv1.Deployment); ok {
		s.Edit(namespace, deployment)
		if body, err = runtime.Encode(scheme.Codecs.EncoderForVersion(format.Serializer, appsv1.SchemeGroupVersion), deployment); err != nil {
			return nil, nil, err
		}
	}
	r = r.Clone(r.Context())
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return r, workload, nil
}

func (s Writes) report(namespace string, workload metav1.Object, answer []byte) {
	var status metav1.Status
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(answer, nil, &status); err != nil || status.Message == "" {
		return
	}
	for _, owner := range workload.GetOwnerReferences() {
		if owner.APIVersion == fissionGroup+"/v1" {
			s.Refused(owner.Kind, &metav1.ObjectMeta{Namespace: namespace, Name: owner.Name, UID: owner.UID}, status.Message)
		}
	}
}

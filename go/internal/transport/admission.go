package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// reviewBytes is more than two of the largest objects that the API server takes.
const reviewBytes = 8 << 20

// Admission keeps from Fission's webhook the objects that it could not decode, or not in hours.
// A new one is refused. A stored one can still be mended or deleted.
func Admission(scheme *runtime.Scheme, next http.Handler) http.Handler {
	reads := Reads{Scheme: scheme, Edit: func(string, metav1.Object) bool { return false }}
	flawOf := func(object runtime.RawExtension) error {
		// What is no object at all, Fission refuses.
		seen, _ := reads.screen(object.Raw)
		return seen.flaw
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := readAndClose(http.MaxBytesReader(w, r.Body, reviewBytes))
		var review admissionv1.AdmissionReview
		if err != nil || json.Unmarshal(body, &review) != nil || review.Request == nil {
			http.Error(w, "the body is no AdmissionReview, or is too long", http.StatusBadRequest)
			return
		}
		asked := review.Request
		flaw, oldFlaw := flawOf(asked.Object), flawOf(asked.OldObject)
		switch {
		case oldFlaw != nil && (asked.Operation == admissionv1.Delete || isBeingDeleted(asked.OldObject)):
			answer(w, review, &admissionv1.AdmissionResponse{Allowed: true})
			return
		case flaw != nil:
			answer(w, review, &admissionv1.AdmissionResponse{Result: &metav1.Status{
				Code: http.StatusBadRequest, Message: fmt.Sprintf("Fission cannot read this %s: %.300s", asked.Kind.Kind, flaw.Error()),
			}})
			return
		case oldFlaw != nil:
			asked.OldObject = asked.Object
			body, _ = json.Marshal(review) // It was just decoded.
		}
		r = r.Clone(r.Context())
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(w, r)
	})
}

func isBeingDeleted(object runtime.RawExtension) bool {
	var read metav1.PartialObjectMetadata
	return json.Unmarshal(object.Raw, &read) == nil && read.DeletionTimestamp != nil
}

func answer(w http.ResponseWriter, review admissionv1.AdmissionReview, response *admissionv1.AdmissionResponse) {
	response.UID = review.Request.UID
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// It fails only if the API server has hung up.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

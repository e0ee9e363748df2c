package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

const fissionGroup = "fission.io"

// Unreadable is the annotation of a stand-in. It says why Go cannot decode the real object.
const Unreadable = "nswatch.fission.io/unreadable"

// Reads screens Fission's objects on their way from the API server. A client fails a whole
// list or watch if it cannot decode one object, so that one is replaced by a stand-in with no spec.
type Reads struct {
	// Scheme has Fission's types.
	Scheme *runtime.Scheme
	// Edit may change an object's metadata, and reports whether it has.
	Edit func(kind string, object metav1.Object) bool
	// Withholds is asked about an object that is read by its name. If so, it is not found.
	Withholds func(kind string, object runtime.Object) bool
}

// Wrap is for rest.Config.Wrap.
func (s Reads) Wrap(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		t := targetOf(r)
		if err != nil || r.Method != http.MethodGet || t.group != fissionGroup || t.resource == "" ||
			response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON) {
			return response, err
		}
		if isWatch(r) {
			editWatch(response, func(event watchEvent) ([]watchEvent, error) {
				seen, err := s.screen(event.Object)
				return []watchEvent{{event.Type, seen.encoded}}, err
			})
			return response, nil
		}
		body, err := readAndClose(response.Body)
		if err == nil && t.name == "" {
			body, err = s.list(body)
		} else if err == nil {
			body, err = s.one(t, body, response)
		}
		if err != nil {
			return nil, err
		}
		setBody(response, body)
		return response, nil
	}}
}

func (s Reads) list(body []byte) (_ []byte, err error) {
	var list struct {
		metav1.TypeMeta
		Metadata json.RawMessage   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	changed := false
	for i, item := range list.Items {
		seen, err := s.screen(item)
		if err != nil {
			return nil, err
		}
		list.Items[i], changed = seen.encoded, changed || !bytes.Equal(item, seen.encoded)
	}
	if !changed {
		return body, nil
	}
	return json.Marshal(list)
}

// one never gives a stand-in, which its reader might write back.
func (s Reads) one(t target, body []byte, response *http.Response) ([]byte, error) {
	seen, err := s.screen(body)
	status := apierrors.NewNotFound(schema.GroupResource{Group: t.group, Resource: t.resource}, t.name).Status()
	switch {
	case seen.flaw != nil:
		status.Message = fmt.Sprintf("the %s %q cannot be read: %v", seen.kind, t.name, seen.flaw)
	case seen.typed != nil && s.Withholds(seen.kind, seen.typed):
		status.Message = fmt.Sprintf("the %s %q is not served: its Events say why", seen.kind, t.name)
	default:
		return seen.encoded, err
	}
	status.APIVersion, status.Kind = "v1", "Status"
	response.StatusCode, response.Status = http.StatusNotFound, "404 Not Found"
	return json.Marshal(status)
}

type screened struct {
	encoded []byte
	kind    string
	// typed is nil for a kind that is not Fission's, and if there is a flaw.
	typed runtime.Object
	flaw  error
}

func (s Reads) screen(encoded []byte) (seen screened, err error) {
	object := &unstructured.Unstructured{}
	if err := kubejson.Unmarshal(encoded, &object.Object); err != nil {
		return seen, err
	}
	seen = screened{encoded: encoded, kind: object.GetKind()}
	typed, err := s.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return seen, nil
	}
	if seen.flaw = checkQuantities(object.Object, reflect.TypeOf(typed)); seen.flaw == nil {
		seen.flaw = kubejson.Unmarshal(encoded, typed)
	}
	if seen.flaw != nil {
		object.Object = map[string]any{"apiVersion": object.GetAPIVersion(), "kind": seen.kind, "metadata": object.Object["metadata"]}
		object.SetAnnotations(map[string]string{Unreadable: fmt.Sprintf("%.300s", seen.flaw.Error())})
	} else if seen.typed = typed; !s.Edit(seen.kind, object) {
		return seen, nil
	}
	seen.encoded, err = json.Marshal(object.Object)
	return seen, err
}

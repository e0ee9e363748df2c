package transport

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// eventsListed bounds a list of Events, which only makes up for a gap between two watches.
const eventsListed = 1000

var namedKinds = map[string]string{"secrets": "Secret", "configmaps": "ConfigMap", "events": "Event"}

// NamesOnly leaves only the name and version of each Secret, ConfigMap and Event that is listed or watched,
// which is all that the executor reads. A tenant can store gigabytes of them, so it holds one at a time.
func NamesOnly(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		t := targetOf(r)
		kind := namedKinds[t.resource]
		if kind == "" || t.group != "" || t.name != "" || r.Method != http.MethodGet {
			return next.RoundTrip(r)
		}
		as := "PartialObjectMetadataList"
		if isWatch(r) {
			as = "PartialObjectMetadata"
		}
		r = r.Clone(r.Context())
		r.Header.Set("Accept", fmt.Sprintf("%[1]s;as=%[2]s;g=meta.k8s.io;v=v1,%[1]s", runtime.ContentTypeJSON, as))
		response, err := next.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusOK {
			return response, err
		}
		response.Header.Set("Content-Type", runtime.ContentTypeJSON)
		if isWatch(r) {
			editWatch(response, func(event watchEvent) ([]watchEvent, error) { return namedEvent(kind, event) })
			return response, nil
		}
		whole := response.Body
		defer func() { _ = whole.Close() }()
		list, err := namedList(kind, whole)
		if err != nil {
			return nil, fmt.Errorf("read the list of %s: %w", t.resource, err)
		}
		setBody(response, list)
		return response, nil
	}}
}

type named struct {
	metav1.TypeMeta
	Metadata struct {
		Namespace       string `json:"namespace"`
		Name            string `json:"name"`
		UID             string `json:"uid"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
}

func namedEvent(kind string, event watchEvent) (_ []watchEvent, err error) {
	var object interface{ GetObjectKind() schema.ObjectKind } = &named{}
	switch {
	case event.Type == watch.Error:
		return []watchEvent{event}, nil
	case event.Type == watch.Bookmark:
		object = &metav1.PartialObjectMetadata{} // Its annotation can end a list.
	case kind == "Event" && event.Type == watch.Modified:
		return nil, nil
	}
	if err := json.Unmarshal(event.Object, object); err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: kind})
	event.Object, err = json.Marshal(object)
	if kind == "Event" && event.Type == watch.Added {
		// The executor acts only as an Event is added, so no cache need keep it.
		return []watchEvent{event, {watch.Deleted, event.Object}}, err
	}
	return []watchEvent{event}, err
}

func namedList(kind string, body io.Reader) ([]byte, error) {
	in, items := json.NewDecoder(body), []named{}
	var header, ignored json.RawMessage
	_, err := in.Token()
	for err == nil && in.More() {
		var key json.Token
		switch key, err = in.Token(); {
		case err != nil:
		case key == "items":
			items, err = namedItems(kind, in)
		case key == "metadata":
			err = in.Decode(&header)
		default:
			err = in.Decode(&ignored)
		}
	}
	if err == nil {
		_, err = in.Token() // A list that was cut short has no end.
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"apiVersion": "v1", "kind": kind + "List", "metadata": header, "items": items})
}

func namedItems(kind string, in *json.Decoder) (items []named, _ error) {
	if opening, err := in.Token(); err != nil || opening == nil {
		return nil, err
	}
	for in.More() {
		var item named
		if err := in.Decode(&item); err != nil {
			return nil, err
		}
		item.TypeMeta = metav1.TypeMeta{}
		if items = append(items, item); kind == "Event" && len(items) > eventsListed {
			items = items[1:]
		}
	}
	_, err := in.Token()
	return items, err
}

package transport

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/watch"
)

type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object json.RawMessage `json:"object"`
}

// editWatch replaces each event of a watch in JSON, as it is read.
func editWatch(response *http.Response, edit func(watchEvent) ([]watchEvent, error)) {
	response.Body = &editedWatch{Closer: response.Body, events: json.NewDecoder(response.Body), edit: edit}
}

type editedWatch struct {
	io.Closer
	events *json.Decoder
	edit   func(watchEvent) ([]watchEvent, error)
	unread bytes.Buffer
}

func (w *editedWatch) Read(into []byte) (int, error) {
	for w.unread.Len() == 0 {
		var event watchEvent
		if err := w.events.Decode(&event); err != nil {
			return 0, err
		}
		edited, err := w.edit(event)
		for i := 0; i < len(edited) && err == nil; i++ {
			err = json.NewEncoder(&w.unread).Encode(edited[i])
		}
		if err != nil {
			return 0, err
		}
	}
	return w.unread.Read(into)
}

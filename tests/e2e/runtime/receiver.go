package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
)

type event struct {
	json.RawMessage
	uid, function string
}

func (e *event) UnmarshalJSON(text []byte) error {
	var fields struct {
		Data struct{ UID, Function string }
	}
	err := json.Unmarshal(text, &fields)
	*e = event{slices.Clone(text), fields.Data.UID, fields.Data.Function}
	return err
}

// newReceiver keeps every billing event that is posted to /events, repeats too, and gives
// a tenant's to GET /events?uid=UID. PUT /mode/MODE changes its answers:
//
//	accept  as at first
//	refuse  it stores a batch, and answers 503
//	down    it answers 503
//	hang    it never answers
//	picky   it answers 413 for over two events, and 400 for those of the function "poison"
func newReceiver(token string) http.Handler {
	var mu sync.Mutex
	events := map[string][]json.RawMessage{}
	mode, changed := "accept", make(chan struct{})
	take := func(batch []event) (status int, hangs <-chan struct{}) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case mode == "hang":
			return http.StatusServiceUnavailable, changed
		case mode == "down":
			return http.StatusServiceUnavailable, nil
		case mode == "picky" && len(batch) > 2:
			return http.StatusRequestEntityTooLarge, nil
		case mode == "picky" && slices.ContainsFunc(batch, func(e event) bool { return e.function == "poison" && strings.Contains(string(e.RawMessage), ".usage") }):
			return http.StatusBadRequest, nil
		}
		for _, e := range batch {
			events[e.uid] = append(events[e.uid], e.RawMessage)
		}
		if mode == "refuse" {
			return http.StatusServiceUnavailable, nil
		}
		return http.StatusOK, nil
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", func(w http.ResponseWriter, request *http.Request) {
		var batch []event
		switch {
		case request.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasPrefix(request.Header.Get("Content-Type"), "application/cloudevents-batch+json"):
			w.WriteHeader(http.StatusUnsupportedMediaType)
		case json.NewDecoder(request.Body).Decode(&batch) != nil:
			w.WriteHeader(http.StatusBadRequest)
		default:
			status, hangs := take(batch)
			if hangs != nil {
				<-hangs
			}
			w.WriteHeader(status)
		}
	})
	mux.HandleFunc("GET /events", func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(w).Encode(events[request.URL.Query().Get("uid")]) // It fails only if the test has gone.
	})
	mux.HandleFunc("PUT /mode/{mode}", func(_ http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		close(changed)
		mode, changed = request.PathValue("mode"), make(chan struct{})
	})
	return mux
}

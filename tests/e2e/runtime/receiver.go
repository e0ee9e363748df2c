package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

// newReceiver keeps every billing event that is posted to /events, repeats too,
// and gives them all to a GET. After PUT /mode/refuse it stores a batch and
// answers 503, after PUT /mode/hang it never answers, and PUT /mode/accept ends both.
func newReceiver(token string) http.Handler {
	var mu sync.Mutex
	var events []json.RawMessage
	mode, changed := "accept", make(chan struct{})

	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", func(w http.ResponseWriter, request *http.Request) {
		var batch []json.RawMessage
		switch {
		case request.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasPrefix(request.Header.Get("Content-Type"), "application/cloudevents-batch+json"):
			w.WriteHeader(http.StatusUnsupportedMediaType)
		case json.NewDecoder(request.Body).Decode(&batch) != nil:
			w.WriteHeader(http.StatusBadRequest)
		default:
			mu.Lock()
			now, over := mode, changed
			if now != "hang" {
				events = append(events, batch...)
			}
			mu.Unlock()
			if now == "hang" {
				<-over
			}
			if now != "accept" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
	})
	mux.HandleFunc("GET /events", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(w).Encode(events) // It fails only if the test has gone.
	})
	mux.HandleFunc("PUT /mode/{mode}", func(_ http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		close(changed)
		mode, changed = request.PathValue("mode"), make(chan struct{})
	})
	return mux
}

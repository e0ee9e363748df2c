// Command runtime is the function runtime of the end-to-end tests. It runs no
// code: it answers each call with what Fission's fetcher has given it. Under the
// name "build" it is their build command, which turns the source to upper case,
// and takes as long as a source such as "5s" says.
// With the argument "receiver" it receives billing events.
//
// A call's query can ask for a delay (sleep=2s) and a status (status=500). A
// function whose code is "redirect URL" answers every call with that redirect.
// One whose code is "hang" never answers a trigger, and with "endless" that answer never ends.
package main

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

type function struct {
	mu sync.Mutex
	// Function is "namespace/name". A container function is told so by its environment.
	Function string
	Pod      string
	Code     string
	// Mounted is the content of the function's Secrets and ConfigMaps.
	Mounted string
	// Heard counts the calls by each kind of trigger, under "timer/NAME" those by each time trigger, and under "message/TEXT" those by Kafka.
	Heard map[string]int
	// Headers are those of this call, and Triggered those of each kind of trigger's last call.
	Headers   http.Header
	Triggered map[string]http.Header
	// Routed counts the calls that came through the router, and Sleeping those that are in their delay.
	Routed, Sleeping int
}

var triggerHeaders = map[string]string{"timer": "X-Fission-Timer-Name", "watch": "X-Kubernetes-Event-Type"}

func main() {
	if filepath.Base(os.Args[0]) == "build" {
		if err := build(os.Getenv("SRC_PKG"), os.Getenv("DEPLOY_PKG")); err != nil {
			log.Fatal(err)
		}
		return
	}
	if slices.Contains(os.Args, "receiver") {
		log.Fatal(http.ListenAndServe(":8888", newReceiver(os.Getenv("TOKEN"))))
	}
	go func() { log.Fatal(http.ListenAndServe(":8887", http.HandlerFunc(actForTest))) }()
	f := &function{Function: os.Getenv("FUNCTION"), Pod: os.Getenv("HOSTNAME"), Heard: map[string]int{}, Triggered: map[string]http.Header{}}
	http.HandleFunc("/specialize", f.specialize)
	http.HandleFunc("/v2/specialize", f.specialize)
	http.HandleFunc("/", f.answer)
	log.Fatal(http.ListenAndServe(":8888", nil))
}

func build(source, artifact string) error {
	code, err := readAll(source)
	if err != nil {
		return err
	}
	if delay, err := time.ParseDuration(string(code)); err == nil {
		time.Sleep(delay)
	}
	if utf8.Valid(code) {
		code = bytes.ToUpper(code)
	}
	return os.WriteFile(artifact, code, 0o644)
}

// readAll joins the files at or under a path.
func readAll(root string) (all []byte, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		all = append(all, content...)
		return err
	})
	return all, err
}

func (f *function) specialize(w http.ResponseWriter, request *http.Request) {
	// An environment of version 1 sends no body, and has its code at a fixed path.
	load := struct {
		FilePath         string
		FunctionMetadata struct{ Namespace, Name string }
	}{FilePath: "/userfunc/user"}
	if request.URL.Path != "/specialize" {
		if err := json.NewDecoder(request.Body).Decode(&load); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	var content [3][]byte
	for i, path := range []string{load.FilePath, "/secrets", "/configs"} {
		var err error
		if content[i], err = readAll(path); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Function = load.FunctionMetadata.Namespace + "/" + load.FunctionMetadata.Name
	if len(content[0]) > 1<<20 { // Every answer would repeat it.
		content[0] = []byte("large")
	}
	f.Code, f.Mounted = string(content[0]), string(content[1])+string(content[2])
	log.Print("loaded ", f.Function)
}

func (f *function) answer(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // An answer before this would cut the router off in mid-write.
	f.mu.Lock()
	defer f.mu.Unlock()
	query := request.URL.Query()
	if delay, err := time.ParseDuration(query.Get("sleep")); err == nil {
		f.Sleeping++
		f.mu.Unlock()
		select {
		case <-time.After(delay):
		case <-request.Context().Done():
		}
		f.mu.Lock()
		f.Sleeping--
	}
	if f.Function == "" {
		http.Error(w, "this pod has not been specialized", http.StatusInternalServerError)
		return
	}
	isTrigger := false
	for trigger, header := range triggerHeaders {
		if request.Header.Get(header) != "" {
			isTrigger = true
			f.Heard[trigger]++
			f.Triggered[trigger] = request.Header
		}
	}
	if isTrigger && (f.Code == "hang" || f.Code == "endless") {
		endless := f.Code == "endless"
		f.mu.Unlock()
		defer f.mu.Lock()
		for ; endless && request.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, _ = w.Write(make([]byte, 1<<20))
		}
		<-request.Context().Done()
		return
	}
	if name := request.Header.Get(triggerHeaders["timer"]); name != "" {
		f.Heard["timer/"+name]++
	}
	if request.Header.Get("X-Fission-MQTrigger-Topic") != "" {
		f.Heard["message/"+string(body)]++
	}
	if request.Header.Get("X-Fission-Function-Name") != "" {
		f.Routed++
	}
	if target, ok := strings.CutPrefix(f.Code, "redirect "); ok {
		w.Header().Set("Location", target)
		w.WriteHeader(http.StatusTemporaryRedirect)
	} else if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	f.Headers = request.Header
	_ = json.NewEncoder(w).Encode(f) // It fails only if the caller has gone.
}

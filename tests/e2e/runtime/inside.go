package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"

	"nswatch-tests/e2e/load"
)

// actForTest lets a test do what a function's code could: open a connection
// from this pod (CONNECT), and make many calls (/load).
func actForTest(w http.ResponseWriter, request *http.Request) {
	switch {
	case request.Method == http.MethodConnect:
		connect(w, request.Host)
	case request.URL.Path == "/load":
		runLoad(w, request)
	default:
		http.NotFound(w, request)
	}
}

func runLoad(w http.ResponseWriter, request *http.Request) {
	var plan load.Plan
	if err := json.NewDecoder(request.Body).Decode(&plan); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(plan.Run()) // It fails only if the test has gone.
}

func connect(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = server.Close() }()
	test, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = test.Close() }()
	// An error from here on is one side hanging up, which the other then sees.
	_, _ = io.WriteString(test, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, test)
		_ = server.Close()
	}()
	_, _ = io.Copy(test, server)
}

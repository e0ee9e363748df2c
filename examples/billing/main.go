// Billing receives the routers' billing events, keeps each once in a ledger, and
// adds up what each tenant has used. Point the chart's usage.url at it.
//
//	BILLING_TOKEN=... billing [-listen ADDRESS] LEDGER
//	billing -statement TENANT [-month 2026-01] LEDGER
//
// The second prints what a tenant has used in a month, also while the first runs.
//
// POST takes a batch of CloudEvents, and GET answers with the totals. Both need
// the token as a bearer token, so put it in the chart's usage.tokenSecret too.
//
// Two things keep the totals exact, even if this program is killed:
//   - It answers 2xx only once a batch is on disk. Until then the router sends it again.
//   - It skips an event whose id it has, since delivery is at least once.
package main

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"time"
)

const largestBatch = 16 << 20

func main() {
	listen := flag.String("listen", ":8080", "the `address` to listen on")
	tenant := flag.String("statement", "", "print the statement of this `tenant`, given by its name or subject")
	month := flag.String("month", time.Now().UTC().Format("2006-01"), "the statement's `month`, in UTC")
	flag.Parse()
	if *tenant != "" && flag.NArg() == 1 {
		file, err := os.Open(flag.Arg(0))
		if err == nil {
			err = printStatement(os.Stdout, file, *tenant, *month)
		}
		if err != nil {
			log.Fatal(err)
		}
		return
	}
	token := os.Getenv("BILLING_TOKEN")
	if flag.NArg() != 1 || token == "" {
		log.Fatal("usage: BILLING_TOKEN=... billing [-listen ADDRESS] LEDGER, or: billing -statement TENANT [-month 2026-01] LEDGER")
	}
	book, err := openLedger(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *listen, Handler: handler(book, token), ReadTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func handler(book *ledger, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		var batch []json.RawMessage
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestBatch)).Decode(&batch); err != nil {
			http.Error(w, "send a JSON array of CloudEvents: "+err.Error(), http.StatusBadRequest)
		} else if err := book.append(batch); errors.Is(err, errNoEvent) {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err != nil {
			log.Printf("cannot store a batch: %v", err)
			http.Error(w, "cannot store the batch: send it again", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(book.totals())
	})
	// A function can reach this address too, and must not write its neighbour's bill.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "send BILLING_TOKEN as a bearer token", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

//go:build linux

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/e2e/load"
	"nswatch-tests/internal/testutil"
)

// inside does what the code of a function could, in that function's container.
type inside struct {
	// Client's connections come from the pod. It follows no redirect.
	*http.Client
	ip string
}

// inside enters the pod that gave an answer, as in w.inside(t, tenant, w.servedTenant(t, tenant).Pod).
func (w *world) inside(t *testing.T, namespace, pod string) inside {
	t.Helper()
	in := inside{ip: testutil.Must(w.Client.CoreV1().Pods(namespace).Get(t.Context(), pod, metav1.GetOptions{}))(t).Status.PodIP}
	in.Client = &http.Client{
		Timeout:       patience,
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: in.dial},
		CheckRedirect: followNone,
	}
	return in
}

func (in inside) dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := (&net.Dialer{}).DialContext(ctx, network, in.ip+":8887")
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(connection, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
	if err == nil {
		var answer *http.Response
		if answer, err = http.ReadResponse(bufio.NewReader(connection), nil); err == nil {
			err = unless(answer.StatusCode == http.StatusOK, "the pod cannot connect to %s", address)
		}
	}
	if err != nil {
		return nil, errors.Join(err, connection.Close())
	}
	return connection, nil
}

// call calls a route with this token, which may be empty, and further headers as for sendBy.
func (in inside) call(route, token string, headers ...string) response {
	return sendBy(in.Client, http.MethodGet, routerURL+"/"+route, append([]string{tokenHeader, token}, headers...)...)
}

// state is what the function would answer. It goes past the router, so it is no usage.
func (in inside) state() response { return get("http://" + in.ip + ":8888") }

// load has the function make many calls. It may run beside the test's own goroutine.
func (in inside) load(plan load.Plan) (result load.Result) {
	body, err := json.Marshal(plan)
	if err == nil {
		r := post(client, "http://"+in.ip+":8887/load", string(body))
		err = errors.Join(r.want(http.StatusOK), json.Unmarshal([]byte(r.body), &result))
	}
	if err != nil {
		result.Lost, result.LastError = 1, err.Error()
	}
	return result
}

// meanwhile starts work, and returns a wait for its result.
func meanwhile[T any](work func() T) (wait func() T) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	return func() T { return <-done }
}

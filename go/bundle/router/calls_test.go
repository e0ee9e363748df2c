//go:build cgo

package router

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/calls"
	"nswatch/internal/testutil"
)

func statusOf(r *Router, function, trigger *metav1.ObjectMeta, path, source string) int {
	request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.RemoteAddr = source + ":1000"
	r.AdmitCall(function, trigger, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(answer, request)
	return answer.Code
}

func TestACallIsPublicOnlyIfTheCachedTriggerSaysSo(t *testing.T) {
	rigged, r := open(t, Config{})
	rigged.Confirm(t)
	rigged.Cluster.Settings(`{"callers": {"mode": "authenticated"}}`)
	store := rigged.RunPods(t, triggerKind).GetStore()
	routed := metav1.ObjectMeta{Namespace: "a", Name: "t", UID: "1", Generation: 1, Annotations: map[string]string{calls.PublicAnnotation: "true"}}
	edited, other := metav1.ObjectMeta{Namespace: "a", Name: "t", UID: "1", Generation: 2}, routed
	other.UID = "2"
	for cached, want := range map[*metav1.ObjectMeta]int{&routed: 200, &edited: 401, &other: 401, {Namespace: "a", Name: "gone"}: 401} {
		testutil.Check(t, store.Replace([]any{&corev1.Pod{ObjectMeta: *cached}}, ""))
		if got := statusOf(r, &metav1.ObjectMeta{Namespace: "a", Name: "f"}, &routed, "/", "127.0.0.1"); got != want {
			t.Errorf("with %+v cached, the call got %d", cached, got)
		}
	}
}

func TestAFunctionInDefaultGetsNoCallForATenantOfItsName(t *testing.T) {
	rigged, r := open(t, Config{})
	rigged.Confirm(t)
	rigged.Cluster.Label("default")
	for _, c := range []struct {
		function, rest string
		want           int
	}{{"a", "", 200}, {"a", "/", 200}, {"a", "/gone", 404}, {"f", "/more", 200}} {
		if got := statusOf(r, &metav1.ObjectMeta{Namespace: "default", Name: c.function}, nil, "/fission-function/"+c.function+c.rest, "127.0.0.1"); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestARunningCallCountsAgainstALaterPlan(t *testing.T) {
	rigged, r := open(t, Config{})
	rigged.Confirm(t)
	function := &metav1.ObjectMeta{Namespace: "a", Name: "f"}
	r.AdmitCall(function, nil, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		rigged.Cluster.Settings(`{"plans": {"one": {"concurrentCalls": 1}}}`)
		rigged.Cluster.SetPlan("a", "one")
		if got := statusOf(r, function, nil, "/", "127.0.0.1"); got != http.StatusTooManyRequests {
			t.Errorf("a second call got %d", got)
		}
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
}

func TestOnlyAStoppedTenantsOpenCallsAreCutOff(t *testing.T) {
	rigged, r := open(t, Config{})
	rigged.Confirm(t)
	ended := make(chan string, 10)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.AdmitCall(&metav1.ObjectMeta{Namespace: request.Host, Name: "f"}, nil, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			defer func() { ended <- request.Host }()
			if request.URL.Path == "/stream" {
				// The caller reads no more, so only the connection's end ends this.
				for err := error(nil); err == nil; {
					_, err = w.Write(make([]byte, 1<<16))
				}
			} else if upgraded, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(upgraded, "HTTP/1.1 101 Switching Protocols\r\n")
				_, _ = io.Copy(upgraded, upgraded)
			}
		})).ServeHTTP(w, request)
	}))
	noteConnections(server.Config)
	server.Start()
	t.Cleanup(server.Close)
	call := func(tenant, path string) net.Conn {
		connection, err := net.Dial("tcp", server.Listener.Addr().String())
		testutil.Check(t, err)
		t.Cleanup(func() { _ = connection.Close() })
		_, _ = fmt.Fprintf(connection, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, tenant)
		_, err = bufio.NewReader(connection).ReadString('\n')
		testutil.Check(t, err)
		return connection
	}
	stays := call("a", "/socket")
	stops := map[string]func(string){"suspended": rigged.Cluster.Suspend, "unlabelled": rigged.Cluster.Unlabel, "deleted": rigged.Cluster.Delete}
	for tenant, stop := range stops {
		rigged.Cluster.Label(tenant)
		call(tenant, "/stream")
		call(tenant, "/socket")
		stop(tenant)
	}
	for range 2 * len(stops) {
		select {
		case tenant := <-ended:
			if tenant == "a" {
				t.Fatal("a bystander's call has ended")
			}
		case <-time.After(time.Minute):
			t.Fatal("a stopped tenant's call is still open")
		}
	}
	_, _ = stays.Write([]byte("!"))
	_, err := stays.Read(make([]byte, 1))
	testutil.Check(t, err)
}

package customer_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatch/calls"
	"nswatch/customer"
	"nswatch/internal/testutil"
)

// start plays an API server that grants these verbs on tenants, and a router that answers with what it got.
func start(t *testing.T, verbs ...string) (command *customer.Command, client kubernetes.Interface, router string) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "accessreviews"):
			isGranted := false
			for _, verb := range verbs {
				isGranted = isGranted || strings.Contains(string(body), `"verb":"`+verb)
			}
			_, _ = fmt.Fprintf(w, `{"status": {"allowed": %v}}`, isGranted)
		case strings.HasSuffix(path, "rulesreviews"):
			_, _ = io.WriteString(w, `{"status": {"resourceRules": [{"resources": ["serviceaccounts/token"], "resourceNames": ["own"]}]}}`)
		case path == "/api/v1/namespaces/acme/serviceaccounts/own/token":
			_, _ = io.WriteString(w, `{"status": {"token": "minted"}}`)
		case path == "/api/v1/namespaces/acme/pods":
			_, _ = io.WriteString(w, `{"items": [{}]}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(api.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/base/_nswatch/" {
			_, _ = io.WriteString(w, `{"storage": "storagesvc.test"}`)
			return
		}
		_, _ = fmt.Fprint(w, r.URL, " ", r.Header.Get(calls.TokenHeader), r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	stock := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = stock })
	t.Setenv("FISSION_ROUTER_URL", server.URL+"/base/")
	command = &customer.Command{}
	config := &rest.Config{Host: api.URL, BearerToken: "the kubeconfig's", ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	client, err := kubernetes.NewForConfig(command.Adapt(config, "acme"))
	testutil.Check(t, err)
	return command, client, server.URL + "/base"
}

func wantAnswer(t *testing.T, url, want string) {
	t.Helper()
	response, err := http.Get(url)
	testutil.Check(t, err)
	if got, err := io.ReadAll(response.Body); err != nil || response.Body.Close() != nil || string(got) != want {
		t.Errorf("%s reached the router as %q, want %q", url, got, want)
	}
}

func TestACustomerListsItsOwnAndGoesThroughTheRouterWithANewToken(t *testing.T) {
	command, client, router := start(t, "use")
	if pods, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); err != nil || len(pods.Items) != 1 {
		t.Errorf("got %v, %v", pods, err)
	}
	host, err := command.StorageHost()
	testutil.Check(t, err)
	wantAnswer(t, "http://"+host+"/v1/archive?id=a", "/base/_nswatch/acme/v1/archive?id=a minted")
	wantAnswer(t, router+"/fission-function/acme/f/x", "/base/_nswatch/acme/fission-function/acme/f/x minted")
	wantAnswer(t, router+"/_version", "/base/_version ")
}

func TestNothingChangesForAnyoneElse(t *testing.T) {
	for _, verbs := range [][]string{nil, {"use", "administer"}} {
		command, client, router := start(t, verbs...)
		if _, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); err == nil || command.IsCustomer() {
			t.Errorf("%q are taken for a customer's", verbs)
		}
		wantAnswer(t, router+"/fission-function/acme/f", "/base/fission-function/acme/f ")
	}
}

package transport

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

var fissionV1 = schema.GroupVersion{Group: fissionGroup, Version: "v1"}

// Pods stand in for one of Fission's kinds, since they have quantities at every depth.
func podsAsFissions() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(fissionV1, &corev1.Pod{}, &corev1.PodList{})
	metav1.AddToGroupVersion(s, fissionV1)
	return s
}

func pod(name, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"Pod","metadata":{"namespace":"a","name":%q,"labels":{"x":"y"}},"spec":{%s}}`, name, spec)
}

func withCPU(quantity string) string {
	return fmt.Sprintf(`"containers":[{"resources":{"limits":{"cpu":%q}}}]`, quantity)
}

var stored = map[string]string{
	"good":      withCPU("1e3") + `,"hostname":"12e45678"`,
	"withheld":  "",
	"malformed": withCPU("1e1.5"),
	"endless":   withCPU("1e-999999999"),
	"inline":    `"volumes":[{"emptyDir":{"sizeLimit":"9E+0999999"}}]`,
	"long":      withCPU(strings.Repeat("9", 100_000)),
	"overflow":  `"priority":99999999999`,
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestObjectThatCannotBeDecodedFailsNoListOrWatch(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var items []string
		for name, spec := range stored {
			items = append(items, pod(name, spec))
		}
		if name := targetOf(r).name; name != "" {
			_, _ = io.WriteString(w, pod(name, stored[name]))
		} else if isWatch(r) {
			_, _ = io.WriteString(w, `{"type":"ADDED","object":`+strings.Join(items, "}\n"+`{"type":"ADDED","object":`)+"}\n")
		} else {
			_, _ = fmt.Fprintf(w, `{"apiVersion":"fission.io/v1","kind":"PodList","metadata":{"resourceVersion":"7"},"items":[%s]}`, strings.Join(items, ","))
		}
	})
	types := podsAsFissions()
	config := &rest.Config{Host: url + "/a/proxy", APIPath: "/apis", QPS: -1}
	config.GroupVersion, config.NegotiatedSerializer = &fissionV1, serializer.NewCodecFactory(types).WithoutConversion()
	config.Wrap(Reads{
		Scheme:    types,
		Edit:      func(_ string, object metav1.Object) bool { object.SetLabels(nil); return true },
		Withholds: func(_ string, object runtime.Object) bool { return object.(*corev1.Pod).Name == "withheld" },
	}.Wrap)
	client, err := rest.RESTClientFor(config)
	testutil.Check(t, err)
	get := func() *rest.Request { return client.Get().Namespace("a").Resource("pods") }

	var list corev1.PodList
	testutil.Check(t, get().Do(t.Context()).Into(&list))
	events, err := get().Param("watch", "true").Watch(t.Context())
	testutil.Check(t, err)
	for event := range events.ResultChan() {
		list.Items = append(list.Items, *event.Object.(*corev1.Pod))
	}
	if len(list.Items) != 2*len(stored) || list.ResourceVersion != "7" {
		t.Fatalf("got %d objects at version %q", len(list.Items), list.ResourceVersion)
	}
	for _, got := range list.Items {
		isReadable := got.Name == "good" || got.Name == "withheld"
		if (got.Annotations[Unreadable] == "") != isReadable || isReadable && len(got.Labels) > 0 || got.Name == "good" && got.Spec.Hostname == "" {
			t.Errorf("got %.500v", got)
		}
		if err := get().Name(got.Name).Do(t.Context()).Into(&corev1.Pod{}); got.Name == "good" && err != nil || got.Name != "good" && !apierrors.IsNotFound(err) {
			t.Errorf("reading %s gives the error %v", got.Name, err)
		}
	}
}

func TestWebhookSeesNoObjectThatItCannotDecode(t *testing.T) {
	good, bad := pod("x", stored["good"]), pod("x", stored["endless"])
	leaving := strings.Replace(bad, `"name"`, `"deletionTimestamp":"2020-01-01T00:00:00Z","name"`, 1)
	for name, c := range map[string]struct{ operation, object, old, want string }{
		"a good one":          {"CREATE", good, "null", "passed on"},
		"a new one":           {"CREATE", bad, "null", "refused"},
		"a spoilt one":        {"UPDATE", bad, good, "refused"},
		"a mended one":        {"UPDATE", good, bad, "passed on"},
		"a deleted one":       {"DELETE", "null", bad, "allowed"},
		"a finalizer's going": {"UPDATE", leaving, leaving, "allowed"},
	} {
		got, answered := "", httptest.NewRecorder()
		body := fmt.Sprintf(`{"request":{"uid":"7","operation":%q,"object":%s,"oldObject":%s}}`, c.operation, c.object, c.old)
		Admission(podsAsFissions(), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if seen, _ := io.ReadAll(r.Body); strings.Contains(string(seen), "1e3") && !strings.Contains(string(seen), "1e-9") {
				got = "passed on"
			}
		})).ServeHTTP(answered, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		var review admissionv1.AdmissionReview
		if json.Unmarshal(answered.Body.Bytes(), &review) == nil && review.Response.UID == "7" {
			got = map[bool]string{true: "allowed", false: "refused"}[review.Response.Allowed]
		}
		if got != c.want {
			t.Errorf("%s is %q, want %q", name, got, c.want)
		}
	}
}

func TestWorkloadIsEditedAndItsOwnerHearsOfARefusal(t *testing.T) {
	for _, format := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		var heard string
		config := &rest.Config{Host: serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			var sent appsv1.Deployment
			_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &sent)
			info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), format)
			w.Header().Set("Content-Type", format)
			w.WriteHeader(http.StatusUnprocessableEntity)
			_ = scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion).Encode(&metav1.Status{
				Status: metav1.StatusFailure, Reason: metav1.StatusReasonInvalid, Message: fmt.Sprint(sent.Name, " ", err),
			}, w)
		}), ContentConfig: rest.ContentConfig{ContentType: format}}
		config.Wrap(Writes{
			Edit: func(namespace string, d *appsv1.Deployment) { d.Name += "-edited-in-" + namespace },
			Refused: func(kind string, owner metav1.Object, why string) {
				heard = fmt.Sprint(kind, " ", owner.GetNamespace(), "/", owner.GetName(), ": ", why)
			},
		}.Wrap)
		_, err := kubernetes.NewForConfigOrDie(config).AppsV1().Deployments("a").Create(t.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
			Name: "d", OwnerReferences: []metav1.OwnerReference{{APIVersion: "fission.io/v1", Kind: "Function", Name: "f"}},
		}}, metav1.CreateOptions{})
		if !apierrors.IsInvalid(err) || heard != "Function a/f: d-edited-in-a <nil>" {
			t.Errorf("in %s the error is %v, and the owner heard %q", format, err, heard)
		}
	}
}

func TestRequestsOfOneTenantDoNotHoldUpAnothers(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		config := &rest.Config{QPS: 200, Burst: 1}
		Pace(config)
		var sent atomic.Int32
		paced := config.WrapTransport(wrapper{roundTrip: func(*http.Request) (*http.Response, error) { sent.Add(1); return nil, nil }})
		get := func(ctx context.Context, namespace string) time.Duration {
			began := time.Now()
			_, _ = paced.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "/apis/apps/v1/namespaces/"+namespace+"/deployments/x", nil))
			return time.Since(began)
		}
		for range 2000 {
			go get(t.Context(), "greedy")
		}
		synctest.Wait()
		if waits := []time.Duration{get(t.Context(), "neighbour"), get(Ahead(t.Context()), "greedy")}; slices.Max(waits) > 20*time.Millisecond {
			t.Errorf("they waited %v", waits)
		}
		if time.Sleep(time.Second); sent.Load() > 210 || config.QPS >= 0 {
			t.Errorf("%d requests were sent in a second, and client-go's own rate is %v", sent.Load(), config.QPS)
		}
	})
}

func TestOneTenantDoesNotFillASlowServersQueue(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		config := &rest.Config{QPS: 200, Burst: 500}
		Pace(config)
		var server sync.Mutex
		var free time.Time
		paced := config.WrapTransport(wrapper{roundTrip: func(*http.Request) (*http.Response, error) {
			server.Lock()
			free = time.Now().Add(max(time.Until(free), 0) + 50*time.Millisecond)
			queued := time.Until(free)
			server.Unlock()
			time.Sleep(queued)
			return nil, nil
		}})
		get := func(namespace string) {
			_, _ = paced.RoundTrip(httptest.NewRequest(http.MethodGet, "/api/v1/namespaces/"+namespace+"/services/x", nil))
		}
		var greedy sync.WaitGroup
		for range 400 {
			greedy.Go(func() { get("greedy") })
		}
		synctest.Wait()
		began := time.Now()
		if get("neighbour"); time.Since(began) > time.Second {
			t.Errorf("the neighbour waited %v", time.Since(began))
		}
		greedy.Wait()
	})
}

func TestAnswersAreCapped(t *testing.T) {
	var followed atomic.Bool
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case "/redirect":
			http.Redirect(w, r, "/neighbour", http.StatusTemporaryRedirect)
		case "/neighbour":
			followed.Store(true)
		default:
			_, _ = io.WriteString(w, "0123456789")
		}
	})
	for _, c := range []struct {
		by         func(http.RoundTripper, int64) http.RoundTripper
		path, want string
	}{
		{FromPod, "/", "200 10"},
		{FromPod, "/endless", "longer than 10 bytes"},
		{FromPod, "/redirect", "307 0"},
		{FromFunction, "/endless", "200 10"},
	} {
		response, err := (&http.Client{Transport: c.by(nil, 10)}).Post(url+c.path, "", nil)
		got := fmt.Sprint(err)
		if err == nil {
			body, _ := readAndClose(response.Body)
			got = fmt.Sprint(response.StatusCode, len(body))
		}
		if !strings.HasSuffix(got, c.want) || followed.Load() {
			t.Errorf("%s gives %q, want %q", c.path, got, c.want)
		}
	}
}

func TestOnlyNamesOfSecretsAndNoEventsAreKept(t *testing.T) {
	const item = `{"kind":"PartialObjectMetadata","metadata":{"namespace":"a","name":"x","resourceVersion":"7","annotations":{"k":"v"}},"data":{"k":"dg=="}}`
	config := &rest.Config{Host: serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case isWatch(r):
			_, _ = fmt.Fprintf(w, `{"type":"ADDED","object":%[1]s}{"type":"MODIFIED","object":%[1]s}`, item)
		case targetOf(r).resource == "configmaps":
			_, _ = io.WriteString(w, `{"items":[`+item+`]`)
		default:
			_, _ = fmt.Fprintf(w, `{"kind":"PartialObjectMetadataList","metadata":{"resourceVersion":"8"},"items":[%s]}`, strings.Repeat(item+",", 1999)+item)
		}
	})}
	config.Wrap(NamesOnly)
	client, all := kubernetes.NewForConfigOrDie(config).CoreV1(), metav1.ListOptions{}
	secrets, err := client.Secrets("a").List(t.Context(), all)
	testutil.Check(t, err)
	if first := secrets.Items[0]; len(secrets.Items) != 2000 || secrets.ResourceVersion != "8" || first.ResourceVersion != "7" || len(first.Data)+len(first.Annotations) > 0 {
		t.Errorf("got %d Secrets, such as %v", len(secrets.Items), first)
	}
	if events, err := client.Events("a").List(t.Context(), all); err != nil || len(events.Items) != eventsListed {
		t.Errorf("got %d Events, and the error %v", len(events.Items), err)
	}
	if _, err := client.ConfigMaps("a").List(t.Context(), all); err == nil {
		t.Error("a list that was cut short passes for whole")
	}
	for want, open := range map[string]func(context.Context, metav1.ListOptions) (watch.Interface, error){
		"ADDED *v1.Secret MODIFIED *v1.Secret ": client.Secrets("a").Watch,
		"ADDED *v1.Event DELETED *v1.Event ":    client.Events("a").Watch,
	} {
		events, err := open(t.Context(), all)
		testutil.Check(t, err)
		var got strings.Builder
		for event := range events.ResultChan() {
			fmt.Fprintf(&got, "%s %T ", event.Type, event.Object)
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}

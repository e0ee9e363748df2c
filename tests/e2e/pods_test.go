//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"nswatch-tests/internal/cluster"
)

const nameServer = "127.0.0.53"

// tally counts what the stand-ins have been asked.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what]++
}

func (t *tally) count(what string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

// servePods stands in for the fetcher, the builder, the functions, cluster DNS,
// Prometheus and Kafka. The address that was dialled says which pod is meant.
func (k *kubelet) servePods(t *testing.T, heard *tally, storeArchive func(name string) (url string, err error)) {
	function := k.inPod(func(request *http.Request, _ *corev1.Pod, c *container) (any, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if c.function == "" {
			return nil, errors.New("this pod has not been specialized")
		}
		for header, trigger := range map[string]string{"X-Fission-Timer-Name": "timer", "X-Kubernetes-Event-Type": "watch"} {
			if request.Header.Get(header) != "" {
				heard.add(trigger + " " + c.function)
			}
		}
		return reply{Function: c.function, Pod: c.pod.Name}, nil
	})
	serve(t, ":80", function)
	serve(t, ":8888", function)

	serve(t, ":8000", k.inPod(func(request *http.Request, pod *corev1.Pod, c *container) (any, error) {
		var body struct {
			Package  metav1.ObjectMeta
			FetchReq struct{ Package metav1.ObjectMeta }
			LoadReq  struct{ FunctionMetadata metav1.ObjectMeta }
		}
		if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
			return nil, err
		}
		switch request.URL.Path {
		case "/fetch":
			return nil, k.fetch(request, pod, body.Package)
		case "/upload":
			url, err := storeArchive("built-in-" + pod.Namespace)
			return map[string]string{"archiveDownloadUrl": url}, err
		}
		err := k.fetch(request, pod, body.FetchReq.Package)
		if err == nil {
			k.mu.Lock()
			defer k.mu.Unlock()
			c.function = body.LoadReq.FunctionMetadata.Namespace + "/" + body.LoadReq.FunctionMetadata.Name
		}
		return nil, err
	}))
	serve(t, ":8001", k.inPod(func(*http.Request, *corev1.Pod, *container) (any, error) {
		return map[string]string{"artifactFilename": "artifact", "buildLogs": "built"}, nil
	}))

	serve(t, "127.0.0.1:"+prometheusPort, func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.FormValue("query"), scheduledNamespace) {
			heard.add("canary")
		}
		http.Error(w, "no data", http.StatusServiceUnavailable)
	})
	broker := must(net.Listen("tcp", "127.0.0.1:"+kafkaPort))(t)
	t.Cleanup(func() { check(t, broker.Close()) })
	go func() {
		for connection, err := broker.Accept(); err == nil; connection, err = broker.Accept() {
			heard.add("kafka")
			_ = connection.Close()
		}
	}()
	k.serveDNS(t)
}

// fetch reads the package as a real fetcher does: with its pod's ServiceAccount.
func (k *kubelet) fetch(request *http.Request, pod *corev1.Pod, pkg metav1.ObjectMeta) error {
	config := rest.CopyConfig(k.cluster.Admin)
	config.Impersonate.UserName = "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName
	client, err := dynamic.NewForConfig(config)
	if err == nil {
		_, err = client.Resource(cluster.FissionResource("packages")).Namespace(pkg.Namespace).Get(request.Context(), pkg.Name, metav1.GetOptions{})
	}
	return err
}

func (k *kubelet) inPod(handle func(*http.Request, *corev1.Pod, *container) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		address := request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP.String()
		pod, c := k.podAt(address)
		// A Service without a pod would refuse the connection, and the router would
		// dial again. This one has been accepted, so it waits instead.
		for began := time.Now(); pod == nil && isService(address) && time.Since(began) < 20*time.Second; pod, c = k.podAt(address) {
			time.Sleep(20 * time.Millisecond)
		}
		if pod == nil {
			panic(http.ErrAbortHandler) // drops the connection, as a pod that has gone does
		}
		answer, err := handle(request, pod, c)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // It fails only if the caller has gone.
	}
}

func isService(address string) bool { return strings.HasPrefix(address, "10.96.") }

// podAt returns the pod that has an address, or one behind the Service that has it.
func (k *kubelet) podAt(address string) (*corev1.Pod, *container) {
	if isService(address) {
		all, _ := k.services.List(labels.Everything())
		for _, service := range all {
			if service.Spec.ClusterIP != address {
				continue
			}
			backends, _ := k.pods.Pods(service.Namespace).List(labels.SelectorFromSet(service.Spec.Selector))
			for _, pod := range backends {
				if pod.DeletionTimestamp == nil {
					address = k.addressOf(pod)
				}
			}
		}
	}
	k.mu.Lock()
	c := k.byAddress[address]
	k.mu.Unlock()
	if c == nil {
		return nil, nil
	}
	pod, _ := k.pods.Pods(c.pod.Namespace).Get(c.pod.Name)
	return pod, c
}

func serve(t *testing.T, address string, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler}
	listener := must(net.Listen("tcp4", address))(t)
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(func() { check(t, server.Close()) })
}

// serveDNS answers "service.namespace".
func (k *kubelet) serveDNS(t *testing.T) {
	socket := must(net.ListenPacket("udp", nameServer+":53"))(t)
	t.Cleanup(func() { check(t, socket.Close()) })
	go func() {
		buffer := make([]byte, 1500)
		for n, peer, err := socket.ReadFrom(buffer); err == nil; n, peer, err = socket.ReadFrom(buffer) {
			if answer, err := k.resolve(buffer[:n]); err == nil {
				_, _ = socket.WriteTo(answer, peer) // The resolver asks again.
			}
		}
	}()
}

func (k *kubelet) resolve(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil || len(message.Questions) != 1 {
		return nil, fmt.Errorf("not one question: %w", err)
	}
	question := message.Questions[0]
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	name, namespace, _ := strings.Cut(strings.TrimSuffix(question.Name.String(), "."), ".")
	if service, err := k.services.Services(namespace).Get(name); err != nil {
		message.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(service.Spec.ClusterIP).To4())},
		}}
	}
	return message.Pack()
}

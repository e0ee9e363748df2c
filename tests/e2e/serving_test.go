//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nswatch-tests/internal/cluster"
)

func (w *world) labelThenObjects(t *testing.T) {
	check(t, errors.Join(w.createTenant("first"), w.createHello("first")))
	cold, warm := w.serve(t, "first/hello"), call("first/hello")
	if check(t, warm.from("first/hello")); warm.Pod != cold.Pod {
		t.Errorf("the second call went to %s, not to %s", warm.Pod, cold.Pod)
	}
}

func (w *world) objectsThenLabel(t *testing.T) {
	check(t, errors.Join(w.createNamespace("early"), w.createHello("early")))
	check(t, call("early/hello").want(http.StatusNotFound))
	check(t, w.Label(t.Context(), "early"))
	w.serve(t, "early/hello")
}

func (w *world) staticNamespace(t *testing.T) {
	check(t, w.createHello(staticNamespace))
	w.serve(t, staticNamespace+"/hello")
}

func (w *world) unlabelledNamespace(t *testing.T) {
	check(t, errors.Join(w.createNamespace("stranger"), w.createHello("stranger"), w.createFunction("stranger", "deployed", "newdeploy", "")))
	// Once younger objects are served, the roles have had their chance at these.
	check(t, errors.Join(w.createTenant("younger"), w.createHello("younger")))
	w.serve(t, "younger/hello")
	check(t, call("stranger/hello").want(http.StatusNotFound))
	check(t, w.hasNoWorkloads("stranger"))

	// Nor does the executor act when it is asked directly.
	function := must(w.Dynamic.Resource(cluster.FissionResource("functions")).Namespace("stranger").Get(t.Context(), "deployed", metav1.GetOptions{}))(t)
	answer := must(client.Post(executorURL+"/v2/getServiceForFunction", "application/json", strings.NewReader(string(must(function.MarshalJSON())(t)))))(t)
	if check(t, answer.Body.Close()); answer.StatusCode != http.StatusNotFound {
		t.Errorf("the executor answered %s for a stranger's function", answer.Status)
	}
}

func (w *world) everyRole(t *testing.T) {
	const tenant = scheduledNamespace
	check(t, errors.Join(w.createTenant(tenant), w.createHello(tenant)))
	hello := w.serve(t, tenant+"/hello")

	t.Run("NewdeployGetsItsDeployment", func(t *testing.T) {
		check(t, w.createFunction(tenant, "deployed", "newdeploy", ""))
		if pod := w.serve(t, tenant+"/deployed").Pod; !strings.HasPrefix(pod, "newdeploy-deployed-") {
			t.Errorf("answered by %s", pod)
		}
		found := must(w.Client.AppsV1().Deployments(tenant).List(t.Context(), metav1.ListOptions{LabelSelector: "functionName=deployed"}))(t)
		if len(found.Items) != 1 {
			t.Errorf("%d Deployments", len(found.Items))
		}
	})
	t.Run("ContainerFunctionAnswers", func(t *testing.T) {
		check(t, w.createFunction(tenant, "boxed", "container", containerSpec))
		w.serve(t, tenant+"/boxed")
	})
	t.Run("ChangedSecretRecyclesThePod", func(t *testing.T) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}
		must(w.Client.CoreV1().Secrets(tenant).Create(t.Context(), secret, metav1.CreateOptions{}))(t)
		w.requireRecycled(t, "secretive", "secrets", func() error {
			secret.StringData = map[string]string{"key": "new"}
			_, err := w.Client.CoreV1().Secrets(tenant).Update(t.Context(), secret, metav1.UpdateOptions{})
			return err
		})
	})
	t.Run("ChangedConfigMapRecyclesThePod", func(t *testing.T) {
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "key"}}
		must(w.Client.CoreV1().ConfigMaps(tenant).Create(t.Context(), config, metav1.CreateOptions{}))(t)
		w.requireRecycled(t, "configured", "configmaps", func() error {
			config.Data = map[string]string{"key": "new"}
			_, err := w.Client.CoreV1().ConfigMaps(tenant).Update(t.Context(), config, metav1.UpdateOptions{})
			return err
		})
	})
	t.Run("TimeTriggerFires", func(t *testing.T) {
		check(t, w.createTimeTrigger(tenant))
		w.awaitHeard(t, "timer "+tenant+"/hello", 0)
	})
	t.Run("WatchTriggerFires", func(t *testing.T) {
		// One that can never work comes first, and must hold up no other.
		check(t, w.create(tenant, "kuberneteswatchtriggers", "broken", `spec: {namespace: NS, type: nonsense, functionref: {type: name, name: hello}}`))
		check(t, w.createWatchTrigger(tenant))
		w.requireWatchFires(t, tenant)
	})
	t.Run("PackageBuilds", func(t *testing.T) {
		check(t, w.createBuild(tenant))
		w.awaitBuild(t, tenant)
	})
	t.Run("KafkaTriggerReachesTheBroker", func(t *testing.T) {
		before := w.heard.count("kafka")
		check(t, w.createQueueTrigger(tenant, "fission"))
		w.awaitHeard(t, "kafka", before)
	})
	t.Run("KedaTriggerGetsItsConnector", func(t *testing.T) {
		check(t, w.createQueueTrigger(tenant, "keda"))
		w.awaitWorkload(t, tenant, "scaledobject.keda.sh/keda")
	})
	t.Run("CanaryIsEvaluated", func(t *testing.T) {
		check(t, w.create(tenant, "httptriggers", "split", `
spec: {relativeurl: /NS/split, methods: [GET], functionref: {type: function-weights, name: "", functionweights: {hello: 50, deployed: 50}}}`))
		check(t, w.create(tenant, "canaryconfigs", "canary", `
spec: {trigger: split, oldfunction: hello, newfunction: deployed, duration: 1s, weightincrement: 10, failurethreshold: 10}
status: {status: pending}`))
		w.awaitHeard(t, "canary", 0)
	})
	t.Run("LoggerLinksThePodsLog", func(t *testing.T) {
		eventually(t, "the link", func() error {
			links, err := filepath.Glob(w.roles["logger"].path("var/log/fission/" + hello.Pod + "_" + tenant + "_*"))
			if err == nil && len(links) == 0 {
				return os.ErrNotExist
			}
			return err
		})
	})
	t.Run("MetricsAreInFissionsOwn", func(t *testing.T) {
		for _, name := range []string{"executor", "router", "buildermgr"} {
			if r := get(w.roles[name].metricsURL); !strings.Contains(r.body, "\nnswatch_") {
				t.Errorf("the %s has no metric of ours: %v", name, r.want(http.StatusOK))
			}
		}
	})
}

const containerSpec = `podspec: {terminationGracePeriodSeconds: 1, containers: [{name: boxed, image: box, ports: [{containerPort: 8888}]}]}`

func (w *world) requireRecycled(t *testing.T, name, field string, change func() error) {
	const tenant = scheduledNamespace
	check(t, w.createFunction(tenant, name, "poolmgr", field+": [{namespace: NS, name: key}]"))
	old := w.serve(t, tenant+"/"+name).Pod
	check(t, change())
	eventually(t, "the old pod to go", func() error {
		if _, err := w.Client.CoreV1().Pods(tenant).Get(t.Context(), old, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
	if awaitServed(t, tenant+"/"+name).Pod == old {
		t.Error("the old pod still answers")
	}
}

func (w *world) createTimeTrigger(tenant string) error {
	return w.create(tenant, "timetriggers", "tick", `spec: {cron: "@every 1s", method: POST, functionref: {type: name, name: hello}}`)
}

func (w *world) createWatchTrigger(tenant string) error {
	return w.create(tenant, "kuberneteswatchtriggers", "watch", `spec: {namespace: NS, type: replicationcontroller, functionref: {type: name, name: hello}}`)
}

// requireWatchFires keeps making objects: with etcd 3.4, a new watch does not
// start until there is a later event of its kind.
func (w *world) requireWatchFires(t *testing.T, tenant string) {
	what := "watch " + tenant + "/hello"
	before := w.heard.count(what)
	watched := &corev1.ReplicationController{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "watched-"},
		Spec: corev1.ReplicationControllerSpec{Replicas: new(int32), Template: &corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "watched"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}},
	}
	eventually(t, what, func() error {
		must(w.Client.CoreV1().ReplicationControllers(tenant).Create(t.Context(), watched, metav1.CreateOptions{}))(t)
		if time.Sleep(500 * time.Millisecond); w.heard.count(what) == before {
			return errors.New("the function was not called")
		}
		return nil
	})
}

func (w *world) createQueueTrigger(tenant, kind string) error {
	return w.create(tenant, "messagequeuetriggers", kind, fmt.Sprintf(
		`spec: {mqtkind: %s, messageQueueType: kafka, topic: topic, functionref: {type: name, name: hello}}`, kind))
}

func (w *world) createBuild(tenant string) error {
	return errors.Join(
		w.create(tenant, "environments", "building", `spec: {version: 3, poolsize: 1, runtime: {image: runtime}, builder: {image: builder, command: build}}`),
		w.create(tenant, "packages", "source", `
spec: {environment: {namespace: NS, name: building}, source: {type: literal, literal: Y29kZQ==}}
status: {buildstatus: pending}`))
}

func (w *world) awaitBuild(t *testing.T, tenant string) {
	eventually(t, "the build", func() error {
		pkg, err := w.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(tenant).Get(t.Context(), "source", metav1.GetOptions{})
		if err != nil {
			return err
		}
		status, _, _ := unstructured.NestedString(pkg.Object, "status", "buildstatus")
		url, _, _ := unstructured.NestedString(pkg.Object, "spec", "deployment", "url")
		if status == "failed" {
			t.Fatalf("the build failed: %v", pkg.Object["status"])
		}
		if status != "succeeded" || url != archiveURL("built-in-"+tenant) {
			return fmt.Errorf("it is %q, with the archive %q", status, url)
		}
		return nil
	})
}

func (w *world) awaitWorkload(t *testing.T, tenant, name string) {
	eventually(t, name, func() error {
		names, err := w.workloads(tenant)
		if err == nil && !strings.Contains(names, name+"\n") {
			return fmt.Errorf("%s has only:\n%s", tenant, names)
		}
		return err
	})
}

func (w *world) pruner(t *testing.T) {
	owners := []string{"keeper", "former", "never"}
	check(t, errors.Join(w.createTenant("keeper"), w.createTenant("former"), w.createNamespace("never")))
	for _, owner := range owners {
		check(t, w.create(owner, "packages", "stored", fmt.Sprintf(`
spec: {environment: {namespace: NS, name: env}, deployment: {type: url, url: %q}}
status: {buildstatus: none}`, archiveURL(owner))))
	}
	w.awaitTenant(t, "former")
	check(t, w.Unlabel(t.Context(), "former"))
	for _, name := range append(owners, "unowned") {
		check(t, w.storeArchive(name))
	}
	// The pruner goes in order of name, so this one is its last.
	eventually(t, "the orphan to be pruned", func() error {
		if _, err := os.Stat(w.archivePath("unowned")); !os.IsNotExist(err) {
			return errors.Join(os.ErrExist, err)
		}
		return nil
	})
	for _, owner := range owners {
		must(os.Stat(w.archivePath(owner)))(t)
	}
}

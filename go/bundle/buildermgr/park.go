package buildermgr

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/bundle"
	"nswatch/bundle/cleanup"
)

const (
	// longestLook is how soon a change of the settings is noticed, and a failure tried again.
	longestLook    = 3 * time.Second
	parkingTimeout = 10 * time.Second
)

// parking knows each builder's Deployment as Fission last asked for it or found it. A parked one
// keeps its Service. A replica that does not lead knows none, and so parks none.
type parking struct {
	mu      sync.Mutex
	tenants map[string]*tenant
	wanted  chan struct{}
}

type tenant struct {
	client appsclient.DeploymentInterface
	// builders is by the environment's name.
	builders  map[string]*builder
	lastBuild time.Time
	nextLook  time.Time
	isBusy    bool
}

type builder struct {
	deployment *appsv1.Deployment
	// mayExist stays set until its deletion is seen to have worked.
	mayExist, isRunning bool
}

type deployments struct {
	appsclient.DeploymentInterface
	builds    *Builds
	namespace string
}

func (b *Builds) wrapDeployments(namespace string, next appsclient.DeploymentInterface) appsclient.DeploymentInterface {
	if b.IsAsInStock(namespace) {
		return next
	}
	return deployments{next, b, namespace}
}

// Create only remembers a builder that no build needs yet.
func (d deployments) Create(ctx context.Context, wanted *appsv1.Deployment, options metav1.CreateOptions) (made *appsv1.Deployment, err error) {
	if d.builds.MayPark(d.namespace) && !d.builds.needs(d.namespace)(wanted.Labels["envName"]) {
		d.remember(wanted, false)
		return wanted, nil
	}
	if made, err = d.DeploymentInterface.Create(ctx, wanted, options); err == nil {
		d.remember(wanted, true)
	}
	return made, err
}

func (d deployments) List(ctx context.Context, options metav1.ListOptions) (*appsv1.DeploymentList, error) {
	list, err := d.DeploymentInterface.List(ctx, options)
	if err != nil {
		return list, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(found appsv1.Deployment) bool { return found.DeletionTimestamp != nil })
	for i := range list.Items {
		if found := &list.Items[i]; d.builds.isCurrent(d.namespace, found) {
			d.remember(found, true)
		}
	}
	return list, nil
}

func (d deployments) remember(deployment *appsv1.Deployment, exists bool) {
	kept := (&appsv1.Deployment{Spec: deployment.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: deployment.Name, Labels: deployment.Labels, Annotations: deployment.Annotations, OwnerReferences: deployment.OwnerReferences,
	}}).DeepCopy()
	p := &d.builds.parking
	p.mu.Lock()
	if p.tenants[d.namespace] == nil {
		p.tenants[d.namespace] = &tenant{client: d.DeploymentInterface, builders: map[string]*builder{}, lastBuild: time.Now()}
	}
	p.tenants[d.namespace].builders[deployment.Labels["envName"]] = &builder{kept, exists, exists}
	p.mu.Unlock()
	// A package may have come since it was found not to be needed.
	d.builds.lookSoon(d.namespace, false)
}

// isCurrent reports whether a builder is that of its environment as it is now.
func (b *Builds) isCurrent(namespace string, deployment *appsv1.Deployment) bool {
	cached, _ := b.Lookup("Environment", cache.NewObjectName(namespace, deployment.Labels["envName"]))
	environment, exists := cached.(metav1.Object)
	return exists && environment.GetResourceVersion() == deployment.Labels["envResourceVersion"]
}

// needs says which of a tenant's builders have a build to do. A shared environment's copy has another name.
func (b *Builds) needs(namespace string) func(environment string) bool {
	named, namesShared := map[string]bool{}, false
	for _, pkg := range bundle.In[any](b.Runtime, "Package", namespace) {
		if described := b.describe(pkg); described.NeedsBuilder {
			named[described.Environment.Name] = true
			namesShared = namesShared || !slices.Contains([]string{namespace, ""}, described.Environment.Namespace)
		}
	}
	return func(environment string) bool { return namesShared || named[environment] }
}

func (b *Builds) followBuilds(packages cache.SharedIndexInformer) error {
	note := func(pkg any) {
		if b.describe(pkg).NeedsBuilder {
			b.lookSoon(pkg.(metav1.Object).GetNamespace(), true)
		}
	}
	_, err := packages.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(old, pkg any) { note(old); note(pkg) }})
	return err
}

func (b *Builds) lookSoon(namespace string, isBuilding bool) {
	b.parking.mu.Lock()
	defer b.parking.mu.Unlock()
	if t := b.parking.tenants[namespace]; t != nil {
		if t.nextLook = (time.Time{}); isBuilding {
			t.lastBuild = time.Now()
		}
		select {
		case b.parking.wanted <- struct{}{}:
		default:
		}
	}
}

// park deletes idle builders, and makes those that are needed, until ctx ends.
func (b *Builds) park(ctx context.Context) {
	b.WaitForCaches(ctx)
	parkings := make(chan struct{}, 4)
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		b.parking.mu.Lock()
		for namespace, t := range b.parking.tenants {
			if t.isBusy || time.Now().Before(t.nextLook) {
				continue
			}
			t.isBusy, t.nextLook = true, time.Now().Add(longestLook)
			go b.look(ctx, namespace, t, parkings)
		}
		b.parking.mu.Unlock()
		select {
		case <-tick:
		case <-b.parking.wanted:
		case <-ctx.Done():
		}
	}
}

func (b *Builds) look(ctx context.Context, namespace string, t *tenant, parkings chan struct{}) {
	after, unknown := b.ParkAfter(namespace)
	isNeeded := b.needs(namespace)
	var toMake, toDelete []*builder
	b.parking.mu.Lock()
	maps.DeleteFunc(t.builders, func(_ string, one *builder) bool { return !b.isCurrent(namespace, one.deployment) })
	isQuiet := unknown == nil && after > 0 && time.Since(t.lastBuild) >= after
	for name, one := range t.builders {
		isQuiet = isQuiet && !isNeeded(name)
		if !one.isRunning && (isNeeded(name) || unknown == nil && after == 0) {
			toMake = append(toMake, one)
		}
		if one.mayExist {
			toDelete = append(toDelete, one)
		}
	}
	b.parking.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, parkingTimeout)
	defer cancel()
	var err error
	for _, one := range toMake {
		err = errors.Join(err, b.wake(ctx, t, one))
	}
	if isQuiet && len(toDelete) > 0 {
		select {
		case parkings <- struct{}{}:
			err = b.sweep(ctx, namespace, toDelete)
			<-parkings
		default: // A crowd takes turns.
		}
	}
	if err != nil && b.Tenants.Has(namespace) {
		b.Logger.Warn("cannot park or wake a tenant's builders; trying again soon", "namespace", namespace, "error", err)
	}
	b.parking.mu.Lock()
	defer b.parking.mu.Unlock()
	if t.isBusy = false; len(t.builders) == 0 {
		delete(b.parking.tenants, namespace)
	}
}

func (b *Builds) wake(ctx context.Context, t *tenant, one *builder) error {
	_, err := t.client.Create(ctx, one.deployment, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		// It may be the last one, which Kubernetes has not let go of yet.
		var found *appsv1.DeploymentList
		found, err = t.client.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + one.deployment.Name})
		if err == nil && (len(found.Items) == 0 || found.Items[0].DeletionTimestamp != nil) {
			return nil
		}
	}
	b.parking.mu.Lock()
	defer b.parking.mu.Unlock()
	one.mayExist, one.isRunning = true, err == nil
	return err
}

func (b *Builds) sweep(ctx context.Context, namespace string, builders []*builder) error {
	versions := map[string]bool{}
	for _, one := range builders {
		versions[one.deployment.Labels["envResourceVersion"]] = true
	}
	// Fission may be making the builder of a new environment, for a new package.
	err := cleanup.Park(ctx, b.Runtime, cleanup.Builders, namespace, func(object metav1.Object) bool { return !versions[object.GetLabels()["envResourceVersion"]] })
	b.parking.mu.Lock()
	defer b.parking.mu.Unlock()
	// Fission may have listed them meanwhile.
	for _, one := range b.parking.tenants[namespace].builders {
		if versions[one.deployment.Labels["envResourceVersion"]] {
			one.mayExist, one.isRunning = err != nil, false
		}
	}
	if err == nil {
		b.Logger.Info("parked an idle tenant's builders", "namespace", namespace)
	}
	return err
}

package bundle

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
)

// Client returns one that shows each Deployment to the hooks before it creates or updates it.
func (r *Runtime) Client(client kubernetes.Interface) kubernetes.Interface {
	if !slices.ContainsFunc(r.hooks, func(hooks Hooks) bool { return hooks.Deploying != nil }) {
		return client
	}
	return deployingClient{client, r}
}

type (
	deployingClient struct {
		kubernetes.Interface
		role *Runtime
	}
	deployingApps struct {
		appsclient.AppsV1Interface
		role *Runtime
	}
	deployments struct {
		appsclient.DeploymentInterface
		role      *Runtime
		namespace string
	}
)

func (c deployingClient) AppsV1() appsclient.AppsV1Interface {
	return deployingApps{c.Interface.AppsV1(), c.role}
}

func (a deployingApps) Deployments(namespace string) appsclient.DeploymentInterface {
	var client appsclient.DeploymentInterface = deployments{a.AppsV1Interface.Deployments(namespace), a.role, namespace}
	for _, hooks := range a.role.hooks {
		if hooks.WrapDeployments != nil {
			client = hooks.WrapDeployments(namespace, client)
		}
	}
	return client
}

// Delete succeeds for one that parking or a sweep has deleted already.
func (d deployments) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if err := d.DeploymentInterface.Delete(ctx, name, options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (d deployments) Create(ctx context.Context, wanted *appsv1.Deployment, options metav1.CreateOptions) (*appsv1.Deployment, error) {
	return deploy(ctx, d, wanted, options, d.DeploymentInterface.Create)
}

func (d deployments) Update(ctx context.Context, wanted *appsv1.Deployment, options metav1.UpdateOptions) (*appsv1.Deployment, error) {
	return deploy(ctx, d, wanted, options, d.DeploymentInterface.Update)
}

func deploy[O any](ctx context.Context, d deployments, wanted *appsv1.Deployment, options O,
	write func(context.Context, *appsv1.Deployment, O) (*appsv1.Deployment, error)) (*appsv1.Deployment, error) {
	// Fission shares its maps with cached objects.
	wanted = wanted.DeepCopy()
	wanted.Namespace = d.namespace
	for _, hooks := range d.role.hooks {
		if hooks.Deploying == nil {
			continue
		}
		if err := hooks.Deploying(wanted); err != nil {
			// Not nil: Fission logs the result's name after a failure, as client-go allows.
			return &appsv1.Deployment{}, err
		}
	}
	return write(ctx, wanted, options)
}

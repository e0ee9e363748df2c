package cleanup

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
)

// probeGrace is for a container that has failed its probe. A kubelet ends those one after
// another, and attends to their pod's deletion only afterwards.
const probeGrace = 1

// bound makes sure that a tenant's Deployment can be found, and its pods ended in time. That must
// be done now: a kubelet does not shorten the grace period of a pod that is already ending, and
// the role has no rights in a namespace that is being emptied.
func (c *cleaner) bound(deployment *appsv1.Deployment) error {
	namespace := deployment.Namespace
	tenant, err := c.Manager.Record(namespace)
	if err != nil || tenant.HasSource(nswatch.NamespaceSourceEnv) && !tenant.HasSource(nswatch.NamespaceSourceWatcher) {
		return nil // It is static, or holds the pods of a static namespace.
	}
	if c.isHalted(namespace) || c.isFormer(namespace) {
		return fmt.Errorf("the namespace %s is suspended or no tenant, so it gets no pods", namespace)
	}
	if err := c.checkRefusals(deployment); err != nil {
		return err
	}
	limits, err := c.Manager.TimeLimits()
	if err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&deployment.ObjectMeta, MadeByLabel, string(c.of.role))
	metav1.SetMetaDataLabel(&deployment.Spec.Template.ObjectMeta, MadeByLabel, string(c.of.role))
	if c.of.role == nswatch.RoleKeda {
		// The NetworkPolicies of function pods select by this key.
		deployment.Spec.Template.Labels["executorType"] = "connector"
	}
	shortenGrace(&deployment.Spec.Template.Spec, int64(limits.Stop.Seconds()))
	return nil
}

func shortenGrace(pod *corev1.PodSpec, longest int64) {
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if pod.TerminationGracePeriodSeconds != nil {
		grace = *pod.TerminationGracePeriodSeconds
	}
	grace = min(grace, longest)
	pod.TerminationGracePeriodSeconds = &grace
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for _, container := range containers {
			for _, probe := range []*corev1.Probe{container.LivenessProbe, container.StartupProbe} {
				if seconds := int64(probeGrace); probe != nil {
					probe.TerminationGracePeriodSeconds = &seconds
				}
			}
			// The API server refuses a sleep that outlasts the grace period.
			if hooks := container.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
				hooks.PreStop.Sleep.Seconds = min(hooks.PreStop.Sleep.Seconds, longest)
			}
		}
	}
}

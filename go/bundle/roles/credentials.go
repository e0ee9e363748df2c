package roles

import (
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// harmless are the variables of OpenTelemetry's that hold no credential. An unknown one may.
var harmless = regexp.MustCompile(`^OTEL_(` +
	`EXPORTER_OTLP_((TRACES|METRICS|LOGS)_)?(ENDPOINT|INSECURE|PROTOCOL|COMPRESSION|TIMEOUT)|` +
	`(TRACES|METRICS|LOGS)_EXPORTER|TRACES_SAMPLER(_ARG)?|PROPAGATORS|LOGS_ENABLED|LOG_LEVEL|SDK_DISABLED|` +
	`SERVICE_NAME|RESOURCE_ATTRIBUTES|(BSP|BLRP)_\w+|\w+_LIMIT)$`)

// dropCredentials takes the operator's out of the variables that Fission copies from a role to each fetcher.
func dropCredentials(pod *corev1.PodSpec) {
	for i := range pod.Containers {
		pod.Containers[i].Env = slices.DeleteFunc(pod.Containers[i].Env, func(variable corev1.EnvVar) bool {
			isOperators := strings.HasPrefix(variable.Name, "OTEL_") && variable.Value != "" && variable.Value == os.Getenv(variable.Name)
			// A URL can hold a password, or a key in its query.
			return isOperators && (!harmless.MatchString(variable.Name) || strings.ContainsAny(variable.Value, "@?"))
		})
	}
}

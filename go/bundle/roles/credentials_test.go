package roles

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheOperatorsCredentialsAreDropped(t *testing.T) {
	for _, c := range []struct {
		name, operators, pods string
		kept                  bool
	}{
		{"OTEL_EXPORTER_OTLP_HEADERS", "key=1", "key=1", false},
		{"OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=1", "key=1", false},
		{"OTEL_EXPORTER_JAEGER_PASSWORD", "1", "1", false},
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "https://me:1@c.invalid", "https://me:1@c.invalid", false},
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "c.invalid:4317", "c.invalid:4317", true},
		{"OTEL_TRACES_SAMPLER_ARG", "0.1", "0.1", true},
		{"OTEL_EXPORTER_OTLP_HEADERS", "key=1", "key=the-tenants-own", true},
	} {
		t.Setenv(c.name, c.operators)
		pod := corev1.PodSpec{Containers: []corev1.Container{{}, {Env: []corev1.EnvVar{{Name: c.name, Value: c.pods}}}}}
		if dropCredentials(&pod); (len(pod.Containers[1].Env) == 1) != c.kept {
			t.Errorf("%s=%s: want kept to be %v", c.name, c.pods, c.kept)
		}
	}
}

package main

// This seam lets a tenant's workloads be stopped in time.
func init() {
	register(part{seams: []seam{
		{"pkg/crd/client.go", "GetKubernetesClient", "the client that it returns", rule{
			find: "kubernetes.NewForConfig($_)", replace: "utils.WithStoppableWorkloads($at)"}},
	}, glue: map[string]string{"pkg/utils/nswatch_stopping.go": "glue/stopping.go.in"}})
}

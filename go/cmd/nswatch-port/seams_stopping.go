package main

const (
	poolChoice = "pkg/executor/executortype/poolmgr/gp_pod.go"
	poolGlue   = "pkg/executor/executortype/poolmgr/nswatch_deployment.go"
	poolEnd    = "pkg/executor/executortype/poolmgr/nswatch_destroyed.go"
)

var keepPoolDeployment = rule{first: "defer $this.keepDeployment($Context)()"}

// These seams let a tenant's workloads be stopped in time, and come back.
func init() {
	register(part{seams: []seam{
		{"pkg/crd/client.go", "GetKubernetesClient", "the client that it returns", rule{
			find: "kubernetes.NewForConfig($_)", replace: "utils.WithStoppableWorkloads($at)"}},
	}, glue: map[string]string{"pkg/utils/nswatch_stopping.go": "glue/stopping.go.in", poolGlue: "glue/stopped_pool.go.in"}},
		part{through: 25, seams: []seam{{pool, "choosePod", "the wait for a pod", keepPoolDeployment}}},
		part{from: 26, seams: []seam{{poolChoice, "choosePod", "the wait for a pod", keepPoolDeployment}}},
		part{through: 24, glue: map[string]string{poolEnd: "glue/stopped_channel.go.in"}},
		part{from: 25, glue: map[string]string{poolEnd: "glue/stopped_queue.go.in"}})
}

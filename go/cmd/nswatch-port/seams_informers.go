package main

const (
	newdeploy  = "pkg/executor/executortype/newdeploy/newdeploymgr.go"
	containers = "pkg/executor/executortype/container/containermgr.go"
	queues     = "pkg/mqtrigger/mqtmanager.go"
	builds     = "pkg/buildermgr/pkgwatcher.go"

	factoryLoop = "for $_, $_ := range $_.FissionResourceNS { $factories[$_] = $_($client, $resync, $*_) }"
)

var (
	followInformers = rule{find: "return $informers", before: "followTenants($informers, $p1, $p2, $p3)"}
	followFactories = rule{find: factoryLoop, after: "utils.FollowTenantObjects($factories, $client, $resync)"}
	rekeyLookup     = rule{find: "$listers[$at]", suffix: map[string]string{"listers": "Lister"}, replace: "utils.TenantKey($listers, $at)"}
	rekeyParameter  = rule{find: "$informers[$p1]", first: "$p1 = utils.TenantKey($informers, $p1)"}
)

// Through v1.24, Fission keeps its informers in maps, by namespace.
func init() {
	register(part{through: 24, seams: informerSeams, glue: map[string]string{"pkg/utils/nswatch_informers.go": "glue/informers.go.in"}},
		part{through: 22, seams: []seam{
			{pool, "updateCPUUtilizationSvc", "the endless loop", rule{
				find: endlessLoop, uses: "stopReadyPodControllerCh", while: "utils.PoolAlive($this.stopReadyPodControllerCh)"}},
		}}, part{from: 23, through: 24, seams: []seam{
			{pool, "updateCPUUtilizationSvc", "the loop over a ticker", rule{
				find: "for range $at { $*_ }", suffix: map[string]string{"at": ".C"}, uses: "stopReadyPodControllerCh",
				replace: "utils.WhilePoolAlive($at, $this.stopReadyPodControllerCh)"}},
		}})
}

var informerSeams = []seam{
	// One informer or factory for all tenants, in place of one per namespace.
	{helpers, "GetInformersForNamespaces", "the map that it returns", followInformers},
	{helpers, "GetK8sInformersForNamespaces", "the map that it returns", followInformers},
	{helpers, "GetInformerFactoryByExecutor", "the map that it returns", rule{
		find: "return $factories", before: "followTenantWorkloads($factories, $p1, $p2, $p3)"}},
	{executor, "StartExecutor", "the loop that makes a factory per namespace", followFactories},
	{"cmd/fission-bundle/mqtrigger/mqtrigger.go", "Start", "the loop that makes a factory per namespace", followFactories},

	// Lookups in those maps.
	{poolmgr, "IsValid", "the lookup of a lister", rekeyLookup},
	{poolPods, "processRS", "the lookup of a lister", rekeyLookup},
	{poolPods, "envDeleteQueueProcessFunc", "the lookup of a lister", rekeyLookup},
	{poolPods, "spCleanupPodQueueProcessFunc", "the lookup of a lister", rekeyLookup},
	{newdeploy, "IsValid", "the two lookups of a lister", twice(rekeyLookup)},
	{containers, "IsValid", "the two lookups of a lister", twice(rekeyLookup)},
	{poolPods, "getEnvLister", "the lookup of a lister", rekeyParameter},
	{queues, "getMqtLister", "the lookup of a lister", rekeyParameter},
	{resolver, "getInformerByNamespace", "the lookup of an informer", rekeyParameter},
	{builds, "build", "the list of a namespace's pods", rule{
		find: "$informers[$namespace].GetStore().List()", replace: "utils.BuilderPods($informers, $namespace)"}},

	// Loops over the static namespaces.
	{executor, "StartExecutor", "the Fission client", rule{find: factoryLoop, before: "$client = utils.WithCachedLists($client)"}},
	{executor, "StartExecutor", "the check of accounts", rule{
		find: "utils.CreateMissingPermissionForSA($ctx, $client, $logger)", replace: "utils.CheckAccountsMeanwhile($ctx, $client, $logger, utils.CreateMissingPermissionForSA)"}},
	{poolmgr, "doIdleObjectReaper", "the two loops over namespaces", twice(readCaches)},
	{newdeploy, "doIdleObjectReaper", "the loop over namespaces", readCaches},

	// What goes wrong once namespaces come and go.
	{routes, "updateRouter", "the loop that builds the route table", rule{find: endlessLoop, before: "utils.WaitForTenantCaches($p1)"}},
	// A deleted environment's pods are in its namespace, not the default one.
	{poolPods, "envDeleteQueueProcessFunc", "the call of ResolveNamespace", rule{
		given: "$_.cleanupPool($_, $env)",
		find:  "$resolver.ResolveNamespace($resolver.FunctionNamespace)", replace: "$resolver.GetFunctionNS($env.Namespace)"}},
	{queues, "mqTriggerCreateUpdateQueueProcessFunc", "the deferred call of Done", rule{
		find: "defer $_.Done($key)", after: "defer utils.LockTrigger($key)()"}},
	{queues, "mqTriggerDeleteQueueProcessFunc", "the deferred call of Done", rule{
		find: "defer $_.Done($trigger)", uses: "mqTriggerCreateUpdateQueue",
		after: "defer utils.LockDeletedTrigger($trigger, $this.mqTriggerCreateUpdateQueue.Add)()"}},
}

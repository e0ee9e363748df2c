package main

const (
	helpers    = "pkg/utils/informer.go"
	executor   = "pkg/executor/executor.go"
	poolmgr    = "pkg/executor/executortype/poolmgr/gpm.go"
	pool       = "pkg/executor/executortype/poolmgr/gp.go"
	poolPods   = "pkg/executor/executortype/poolmgr/poolpodcontroller.go"
	newdeploy  = "pkg/executor/executortype/newdeploy/newdeploymgr.go"
	containers = "pkg/executor/executortype/container/containermgr.go"
	routes     = "pkg/router/httpTriggers.go"
	resolver   = "pkg/router/functionReferenceResolver.go"
	queues     = "pkg/mqtrigger/mqtmanager.go"
	builds     = "pkg/buildermgr/pkgwatcher.go"
	buildSteps = "pkg/buildermgr/common.go"

	staticList  = "utils.DefaultNSResolver().FissionResourceNS"
	endlessLoop = "for { $*_ }"
	factoryLoop = "for $_, $_ := range $_.FissionResourceNS { $factories[$_] = $_($client, $resync, $*_) }"
)

// The names that the rules insert are in glue/.
var (
	followInformers = rule{find: "return $informers", before: "followTenants($informers, $p1, $p2, $p3)"}
	followFactories = rule{find: factoryLoop, after: "utils.FollowTenantObjects($factories, $client, $resync)"}
	rekeyLookup     = rule{find: "$listers[$at]", suffix: map[string]string{"listers": "Lister"}, replace: "utils.TenantKey($listers, $at)"}
	rekeyParameter  = rule{find: "$informers[$p1]", first: "$p1 = utils.TenantKey($informers, $p1)"}
	readCaches      = rule{find: staticList, replace: "utils.CachedNamespaces()"}
)

func twice(r rule) rule {
	r.times = 2
	return r
}

// These seams make every role follow tenants.
func init() {
	register(part{seams: tenantSeams, glue: map[string]string{
		"pkg/utils/nswatch.go":          "glue/utils.go.in",
		"cmd/fission-bundle/nswatch.go": "glue/main.go.in",
	}}, part{through: 22, seams: []seam{
		{routes, "updateRouter", "the swap of the route table", rule{find: "$_.updateRouter($_)", after: "routeTableInUse()"}},
		{pool, "updateCPUUtilizationSvc", "the endless loop", rule{
			find: endlessLoop, uses: "stopReadyPodControllerCh", while: "utils.PoolAlive($this.stopReadyPodControllerCh)"}},
	}}, part{from: 23, seams: []seam{
		{routes, "updateRouter", "the swap of the internal route table", rule{
			find: "if $_ != nil { $_.updateRouter($_) }", after: "routeTableInUse()"}},
		{pool, "updateCPUUtilizationSvc", "the loop over a ticker", rule{
			find: "for range $at { $*_ }", suffix: map[string]string{"at": ".C"}, uses: "stopReadyPodControllerCh",
			replace: "utils.WhilePoolAlive($at, $this.stopReadyPodControllerCh)"}},
	}})
}

var tenantSeams = []seam{
	{"cmd/fission-bundle/main.go", "main", "the call of startRequestedService", rule{
		find: "startRequestedService($ctx, $args, $clients, $logger, $*_)", before: "startTenancy($ctx, $args, $clients, $logger)"}},

	// One informer or factory for all tenants, in place of one per namespace.
	{helpers, "GetInformersForNamespaces", "the map that it returns", followInformers},
	{helpers, "GetK8sInformersForNamespaces", "the map that it returns", followInformers},
	{helpers, "GetInformerEventChecker", "the map that it returns", rule{
		find: "for $_, $_ := range $_ { $informers[$_] = $_ }", after: "followTenantEvents($informers, $p2, $p3)"}},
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
	{poolmgr, "doIdleObjectReaper", "the two loops over namespaces", twice(readCaches)},
	{newdeploy, "doIdleObjectReaper", "the loop over namespaces", readCaches},
	{"pkg/storagesvc/archivePruner.go", "getOrphanArchives", "the loop over namespaces", rule{
		find: staticList, replace: "utils.EveryNamespace()"}},
	{"pkg/utils/serviceaccount.go", "runSACheck", "the loop over namespaces", rule{
		find: "$resolver.FissionResourceNS", replace: "staticNamespaces($resolver)"}},

	// What goes wrong once namespaces come and go.
	{routes, "updateRouter", "the loop that builds the route table", rule{find: endlessLoop, before: "utils.WaitForTenantCaches($p1)"}},
	{routes, "updateRouter", "the wait for a request", rule{
		find: "select { $*_ }", uses: "updateRouterRequestChannel",
		after: "routeTableInUse := utils.BeginRouteTable($this.updateRouterRequestChannel)"}},
	{executor, "createServiceForFunction", "the call of GetFuncSvc", rule{
		find: "$executor.GetFuncSvc($ctx, $function)", replace: "utils.ColdStart($ctx, $function, $executor.GetFuncSvc)"}},
	// A function's entry can go while a cold start for it fails.
	{"pkg/executor/fscache/poolcache.go", "service", "the comparison of svcWaiting", rule{
		find: "$entry.svcWaiting > $_.Len()", replace: "$entry != nil && $at"}},
	// A tenant can leave before the manager runs, and the handler of a deleted function needs it.
	{poolmgr, "MakeGenericPoolManager", "the manager that it returns", rule{
		given: "$manager := &$_{$*_, poolPodC: $_, $*_}", find: "return $manager, nil", before: "$manager.poolPodC.InjectGpm($manager)"}},
	// A deleted environment's pods are in its namespace, not the default one.
	{poolPods, "envDeleteQueueProcessFunc", "the call of ResolveNamespace", rule{
		given: "$_.cleanupPool($_, $env)",
		find:  "$resolver.ResolveNamespace($resolver.FunctionNamespace)", replace: "$resolver.GetFunctionNS($env.Namespace)"}},
	{"pkg/kubewatcher/kubewatcher.go", "restartWatch", "the call of createKubernetesWatch", rule{
		find: "createKubernetesWatch($ctx, $client, $trigger, $version)", uses: "isStopped",
		replace: "utils.PatientWatch($this.isStopped, createKubernetesWatch, $ctx, $client, $trigger, $version)"}},
	{queues, "mqTriggerCreateUpdateQueueProcessFunc", "the deferred call of Done", rule{
		find: "defer $_.Done($key)", after: "defer utils.LockTrigger($key)()"}},
	{queues, "mqTriggerDeleteQueueProcessFunc", "the deferred call of Done", rule{
		find: "defer $_.Done($trigger)", uses: "mqTriggerCreateUpdateQueue",
		after: "defer utils.LockDeletedTrigger($trigger, $this.mqTriggerCreateUpdateQueue.Add)()"}},
}

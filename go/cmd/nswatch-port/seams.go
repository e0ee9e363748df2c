package main

const (
	helpers    = "pkg/utils/informer.go"
	executor   = "pkg/executor/executor.go"
	poolmgr    = "pkg/executor/executortype/poolmgr/gpm.go"
	pool       = "pkg/executor/executortype/poolmgr/gp.go"
	poolPods   = "pkg/executor/executortype/poolmgr/poolpodcontroller.go"
	routes     = "pkg/router/httpTriggers.go"
	resolver   = "pkg/router/functionReferenceResolver.go"
	buildSteps = "pkg/buildermgr/common.go"
	pruner     = "pkg/storagesvc/archivePruner.go"
	accounts   = "pkg/utils/serviceaccount.go"

	// The static namespaces are a field through v1.26, and a method from v1.27.
	staticList  = "utils.DefaultNSResolver().FissionResourceNS"
	staticCall  = "utils.DefaultNSResolver().FissionResourceNamespaces()"
	endlessLoop = "for { $*_ }"
)

// The names that the rules insert are in glue/.
var (
	readCaches      = rule{find: staticList, replace: "utils.CachedNamespaces()"}
	beginRouteTable = rule{find: "select { $*_ }", uses: "updateRouterRequestChannel",
		after: "routeTableInUse := utils.BeginRouteTable($this.updateRouterRequestChannel)"}
)

func twice(r rule) rule {
	r.times = 2
	return r
}

// These seams make every role follow tenants, with those of seams_informers.go or seams_managers.go.
func init() {
	register(part{seams: []seam{
		{"cmd/fission-bundle/main.go", "main", "the call of startRequestedService", rule{
			find: "startRequestedService($ctx, $args, $clients, $logger, $*_)", before: "startTenancy($ctx, $args, $clients, $logger)"}},
		{helpers, "GetInformerEventChecker", "the map that it returns", rule{
			find: "for $_, $_ := range $_ { $informers[$_] = $_ }", after: "followTenantEvents($informers, $p2, $p3)"}},
		{routes, "updateRouter", "the wait for a request", beginRouteTable},
		{executor, "createServiceForFunction", "the call of GetFuncSvc", rule{
			find: "$executor.GetFuncSvc($ctx, $function)", replace: "utils.ColdStart($ctx, $function, $executor.GetFuncSvc)"}},
		// A tenant can leave before the manager runs, and the handler of a deleted function needs it.
		{poolmgr, "MakeGenericPoolManager", "the manager that it returns", rule{
			given: "$manager := &$_{$*_, poolPodC: $_, $*_}", find: "return $manager, nil", before: "$manager.poolPodC.InjectGpm($manager)"}},
		{"pkg/kubewatcher/kubewatcher.go", "restartWatch", "the call of createKubernetesWatch", rule{
			find: "createKubernetesWatch($ctx, $client, $trigger, $version)", uses: "isStopped",
			replace: "utils.PatientWatch($this.isStopped, createKubernetesWatch, $ctx, $client, $trigger, $version)"}},
	}, glue: map[string]string{
		"cmd/fission-bundle/nswatch.go": "glue/main.go.in",
		"pkg/utils/nswatch.go":          "glue/utils.go.in",
		"pkg/utils/nswatch_executor.go": "glue/executor.go.in",
		"pkg/utils/nswatch_router.go":   "glue/router.go.in",
		"pkg/utils/nswatch_triggers.go": "glue/triggers.go.in",
	}}, part{through: 22, seams: []seam{
		{routes, "updateRouter", "the swap of the route table", rule{find: "$_.updateRouter($_)", after: "routeTableInUse()"}},
	}}, part{from: 23, seams: []seam{
		{routes, "updateRouter", "the swap of the internal route table", rule{
			find: "if $_ != nil { $_.updateRouter($_) }", after: "routeTableInUse()"}},
	}}, part{through: 25, seams: []seam{
		// A function's entry can go while a cold start for it fails.
		{"pkg/executor/fscache/poolcache.go", "service", "the comparison of svcWaiting", rule{
			find: "$entry.svcWaiting > $_.Len()", replace: "$entry != nil && $at"}},
	}}, part{through: 26, seams: []seam{
		{pruner, "getOrphanArchives", "the loop over namespaces", rule{find: staticList, replace: "utils.EveryNamespace()"}},
		{accounts, "runSACheck", "the loop over namespaces", rule{find: "$resolver.FissionResourceNS", replace: "staticNamespaces($resolver)"}},
	}, glue: map[string]string{"pkg/utils/nswatch_resolver.go": "glue/resolver_map.go.in"},
	}, part{from: 27, seams: []seam{
		{pruner, "getOrphanArchives", "the loop over namespaces", rule{find: staticCall, replace: "utils.EveryNamespace()"}},
		{accounts, "runSACheck", "the loop over namespaces", rule{find: "$resolver.FissionResourceNamespaces()", replace: "staticNamespaces($resolver)"}},
	}, glue: map[string]string{"pkg/utils/nswatch_resolver.go": "glue/resolver.go.in"}})
}

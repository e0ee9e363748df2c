package main

const (
	executorAPI = "pkg/executor/api.go"
	poolMaker   = "pkg/executor/executortype/poolmgr/nswatch_make.go"
)

var (
	awaitPod    = rule{find: "$pool.readyPodQueue.Get()", replace: "$pool.nextPod($Context)"}
	lookInCache = rule{find: "$kind.GetFuncSvcFromCache($ctx, $function)", replace: "utils.FromCache($ctx, $function, $kind.GetFuncSvcFromCache)"}
	// Fission forgets a function's address only after timeouts, but parking deletes its Service.
	forgetAddress = rule{given: "network.Adapter($err)", find: "$_ >= $_.svcAddrRetryCount", replace: "$at || utils.HasNoService($err)"}
	askExecutor   = rule{find: "$client.GetServiceForFunction($bounded, $function)",
		replace: "utils.AskExecutor($Context, $bounded, $function, $client.GetServiceForFunction)"}
)

func onDemand(handler, executorType pattern) rule {
	return rule{find: "$manager." + handler + "($_)", replace: `utils.OnDemand("` + executorType + `", $at, $manager.deleteFunction)`}
}

// These seams park an idle tenant, wake it, and answer a call that its quota has no pod for.
func init() {
	register(part{seams: []seam{
		{poolmgr, "GenericPoolManager.Run", "the start of its service", rule{find: "go $this.service()", after: "go $this.parkIdleTenants($Context)"}},
		{executorAPI, "tapServices", "the address of a tap", rule{
			find: "strings.TrimPrefix($tap.ServiceURL, $_)", after: "utils.Called($tap.FnMetadata.Namespace)"}},
	}, glue: map[string]string{"pkg/executor/executortype/poolmgr/nswatch_pool.go": "glue/pool.go.in"},
	}, part{through: 24, seams: []seam{
		{poolPods, "envCreateUpdateQueueProcessFunc", "the call of handleEnv", rule{
			find: "handleEnv($ctx, $env)", replace: "utils.UnlessParked($ctx, $env, handleEnv)"}},
		{newdeploy, "MakeNewDeploy", "its handler of functions", onDemand("FunctionEventHandlers", "newdeploy")},
		{containers, "MakeContainer", "its handler of functions", onDemand("FuncInformerHandler", "container")},
	}, glue: map[string]string{poolMaker: "glue/pool_queued.go.in"},
	}, part{from: 25, seams: []seam{
		{"pkg/executor/executortype/poolmgr/reconciler.go", "reconcilePoolmgrEnv", "the call of reconcileEnvPool", rule{
			find: "$manager.reconcileEnvPool($ctx, $env)", replace: "utils.UnlessParked($ctx, $env, $manager.reconcileEnvPool)"}},
		{"pkg/executor/funcreconciler/reconciler.go", "Reconcile", "the call of ReconcileFunction", rule{
			find: "$backend.ReconcileFunction($ctx, $old, $function)", replace: "utils.ReconcileOnDemand($ctx, $old, $function, $backend)"}},
	}, glue: map[string]string{poolMaker: "glue/pool_reconciled.go.in", "pkg/utils/nswatch_backends.go": "glue/backends.go.in"},
	}, part{through: 25, seams: []seam{
		{pool, "choosePod", "the wait for a pod", awaitPod},
		{executorAPI, "getServiceForFunctionAPI", "the two lookups in a cache", twice(lookInCache)},
		{"pkg/router/functionHandler.go", "getServiceEntryFromExecutor", "the request to the executor", askExecutor},
		{"pkg/router/functionHandler.go", "RoundTrip", "the count of timeouts", forgetAddress},
	}}, part{from: 26, seams: []seam{
		{"pkg/executor/executortype/poolmgr/gp_pod.go", "choosePod", "the wait for a pod", awaitPod},
		{executorAPI, "serveFromCache", "the lookup in a cache", lookInCache},
		{"pkg/router/resolver_executor.go", "fromExecutor", "the request to the executor", askExecutor},
		{"pkg/router/transport.go", "RoundTrip", "the count of timeouts", forgetAddress},
		{"pkg/router/resolver_fallback.go", "Resolve", "the call of EnsureCapacity", rule{
			find: "$_.EnsureCapacity($*_)", replace: "utils.PassQuotaRefusal($Context, $Function)($at)"}},
		{"pkg/executor/fscache/poolcache.go", "service", "the next request", rule{find: "<-$cache.requestChannel", replace: "$cache.forItsPod($at)"}},
	}, glue: map[string]string{"pkg/executor/fscache/nswatch.go": "glue/poolcache.go.in"}})
}

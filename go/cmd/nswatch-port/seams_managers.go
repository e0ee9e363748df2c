package main

const (
	router      = "pkg/router/router.go"
	reconcilers = "pkg/router/reconciler.go"
	idleReaper  = "pkg/executor/reaper/idle/idle.go"
	incremental = "pkg/router/incremental.go"
)

var tenantManager = rule{find: "ctrl.NewManager($config, $options)", replace: "crmanager.ForTenants($config, $options)"}

func executorStart(file string) []seam {
	return []seam{
		{file, "StartExecutor", "the manager that it makes", tenantManager},
		{file, "StartExecutor", "the Fission client", rule{
			given: "$client, $_ := $_.GetFissionClient()", find: "crd.WaitForFunctionCRDs($*_)", before: "$client = utils.WithCachedLists($client)"}},
		{file, "executorControllers.Start", "the start of its lead", rule{first: "utils.ListTenantsWithWorkloads($Context)"}},
		{file, "executorControllers.Start", "the call of runAdoptCleanup", rule{find: "runAdoptCleanup($*_)", after: "utils.EndCleanUp()"}},
	}
}

func idleReapers(list pattern) []seam {
	read := rule{find: list, replace: readCaches.replace}
	return []seam{
		{idleReaper, "listEnvUIDs", "the loop over namespaces", read},
		{idleReaper, "listFunctionsByUID", "the loop over namespaces", read},
	}
}

// From v1.25, each role has a manager of controller-runtime.
func init() {
	register(part{from: 25, seams: []seam{
		{"pkg/utils/crmanager/crmanager.go", "NewLeaderElected", "the manager that it makes", rule{
			find: tenantManager.find, replace: "ForTenants($config, $options)"}},
		{router, "Start", "the manager that it makes", tenantManager},
		{"pkg/buildermgr/buildermgr.go", "Start", "the manager that it makes", tenantManager},
		{"pkg/logger/logger.go", "Start", "the manager that it makes", tenantManager},
		// A deleted environment's pods are in its namespace, not the default one.
		{poolPods, "cleanupSpecializedPodsForEnv", "the call of ResolveNamespace", rule{
			find: "$resolver.ResolveNamespace($resolver.FunctionNamespace)", replace: "$resolver.GetFunctionNS($Environment.Namespace)"}},
		{"pkg/executor/funcreconciler/reconciler.go", "Reconcile", "the two uses of its finalizer setting", twice(rule{
			given: "$function := &fv1.Function{}", find: "$this.finalizer", replace: "($at && utils.MayFinalize($function))"})},
	}, glue: map[string]string{"pkg/utils/crmanager/nswatch.go": "glue/manager.go.in"}},
		part{from: 25, through: 25, seams: executorStart(executor)},
		part{from: 26, seams: executorStart("pkg/executor/start.go")},
		part{from: 25, through: 26, seams: idleReapers(staticList)},
		part{from: 27, seams: idleReapers(staticCall)},
		part{from: 26, seams: []seam{
			{"pkg/mcp/main.go", "Start", "the manager that it makes", tenantManager},
			// The router's table is now fed by its reconcilers.
			{reconcilers, "httpTriggerReconciler.Reconcile", "the request", rule{first: `defer utils.BeginReconcile("HTTPTrigger", $Request.NamespacedName)()`}},
			{reconcilers, "functionReconciler.Reconcile", "the request", rule{first: `defer utils.BeginReconcile("Function", $Request.NamespacedName)()`}},
			{incremental, "materialize", "the read of the route table", rule{
				find: "$_.Materialization()", uses: beginRouteTable.uses, before: beginRouteTable.after}},
			{incremental, "materialize", "the swap of the internal route table", rule{
				find: "if $_ != nil { $_.updateRouter($_) }", after: "routeTableInUse()"}},
		}, glue: map[string]string{"cmd/fission-bundle/nswatch_mcp.go": "glue/mcp.go.in"}})
}

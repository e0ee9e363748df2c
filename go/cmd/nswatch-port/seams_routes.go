package main

// prepareRoutes takes the call that builds a table, and as many blanks as that has results.
func prepareRoutes(build, blanks pattern) seam {
	return seam{routes, "updateRouter", "the building of the route table", rule{
		find: build, before: "utils.PrepareRoutes(&$this.triggers, &$this.functions, func() { " + blanks + " = $at })"}}
}

func forgetReplaced(reconciler, kind, forget string) seam {
	return seam{reconcilers, reconciler + ".Reconcile", "the object that it reads", rule{
		find:   pattern("$_ := &fv1." + kind + "{}"),
		before: pattern(`utils.ForgetReplacedRoute("` + kind + `", $Request.NamespacedName, $this.ts.incremental, $this.ts.` + forget + ")")}}
}

func defaultLast(function string) seam {
	return seam{incremental, function, "the loop over functions", rule{find: "$_.InternalSnapshot()",
		replace: "utils.DefaultLast($at, func(route routetable.InternalSpec) string { return route.Key.Namespace })"}}
}

// These seams keep one tenant's triggers and functions from harming the router, or another's routes.
func init() {
	register(part{seams: []seam{
		{routes, "makeHTTPTriggerSet", "its debouncer", rule{find: "debounce.New($_)", replace: "utils.Promptly($at)"}},
	}}, part{through: 22, seams: []seam{
		prepareRoutes("$this.getRouter($_)", "_, _"),
	}}, part{from: 23, seams: []seam{
		prepareRoutes("$this.buildMuxes($*_)", "_, _, _"),
	}}, part{through: 23, seams: []seam{
		{"pkg/router/functionHandler.go", "findCeil", "the middle of its search", rule{find: "$low + $high/2", replace: "($low + $high) / 2"}},
	}}, part{from: 24, seams: []seam{
		{routes, "markTriggerCondition", "the check for a client", rule{find: "$this.fissionClient == nil",
			replace: "$at || utils.WritesStatusLater($p1, $p2, func(later context.Context) { $this.markTriggerCondition(later, $p2, $p3, $p4, $p5, $p6) })"}},
	}}, part{from: 25, seams: []seam{
		{routes, "makeHTTPTriggerSet", "its start", rule{uses: "triggerConfigError", first: "utils.CheckTriggersWith(triggerConfigError)"}},
	}}, part{from: 26, seams: []seam{
		{incremental, "applyTriggerIncremental", "the trigger", rule{first: "defer utils.FailOnlyTrigger($HTTPTrigger)"}},
		forgetReplaced("httpTriggerReconciler", "HTTPTrigger", "deleteTriggerIncremental"),
		forgetReplaced("functionReconciler", "Function", "routeTable.DeleteFunction"),
		{"pkg/router/endpointcache/index.go", "fnKeyForSlice", "the check of its labels", rule{
			given: "$namespace := $_[fv1.FUNCTION_NAMESPACE]", find: `$_ == "" || $namespace == ""`, replace: "$at || utils.IsForeignSlice($p1, $namespace)"}},
	}}, part{from: 26, through: 26, seams: []seam{defaultLast("materialize")}},
		part{from: 27, seams: []seam{defaultLast("buildIncrementalMuxes")}})
}

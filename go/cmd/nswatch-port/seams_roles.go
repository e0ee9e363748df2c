package main

const routeGlue = "pkg/router/nswatch_route_objects.go"

// A tenant that returns still has its last builder, which no Service leads to.
var skipLeavingPod = rule{find: "len($pod.Status.ContainerStatuses) == 0", replace: "$at || $pod.DeletionTimestamp != nil"}

var readLocalEnvironment = rule{
	find:    "$api.Environments($pkg.Spec.Environment.Namespace).Get($ctx, $pkg.Spec.Environment.Name, metav1.GetOptions{})",
	replace: "utils.BuildEnvironment($ctx, $api, $pkg)",
}

func init() {
	// What Fission's delete handlers miss when a tenant is suspended or an object refused, and Ingresses.
	register(part{seams: []seam{
		{buildSteps, "updatePackage", "the package and its new status", rule{
			first: "$BuildStatus = pendingIfInterrupted($Package, $BuildStatus)"}},
	}, glue: map[string]string{
		"pkg/router/nswatch_ingresses.go":  "glue/ingresses.go.in",
		"pkg/buildermgr/nswatch_builds.go": "glue/builds.go.in",
	}}, part{through: 25, seams: []seam{
		// That cache keeps a trigger's route for a function that has gone.
		{resolver, "resolve", "the lookup in its cache", rule{
			find:   "$_, $_ := $_.refCache.Get($_); if $at { $*_ }",
			suffix: map[string]string{"at": "== nil"}, replace: "$at && !utils.FollowsTenants()"}},
	}}, part{through: 24, seams: []seam{
		{routes, "addTriggerHandlers", "the handler of triggers", rule{
			given: "createIngress($*_)", find: "$at.AddEventHandler($_)", replace: "$this.withOwnIngresses($at)"}},
		// The result of the first update says when the build began.
		{builds, "build", "the loop that waits for a builder", rule{
			given: "$pkg, $_ := updatePackage($*_)", find: "$_.NextExists()", replace: "$at && !buildInterrupted($pkg)"}},
	}, glue: map[string]string{routeGlue: "glue/ingress_handler.go.in"},
	}, part{from: 25, through: 26, seams: []seam{
		{buildReconciler, "builderPodReady", "the check of a pod's containers", skipLeavingPod},
	}}, part{from: 27, seams: []seam{
		{buildReconciler, "readyBuilderPod", "the check of a pod's containers", skipLeavingPod},
	}}, part{from: 25, through: 25, seams: []seam{
		{router, "Start", "the start of its manager", rule{
			given: "$client, $_ := $_.GetKubernetesClient()", find: "return $_.Start($_)", before: "keepIngresses($client)"}},
		{reconcilers, "httpTriggerReconciler.Reconcile", "the call of reconcileIngress", rule{find: "reconcileIngress", replace: "unlessKept($at)"}},
		{reconcilers, "httpTriggerReconciler.Reconcile", "the call of deleteIngressByName", rule{find: "deleteIngressByName", replace: "unlessKept($at)"}},
	}, glue: map[string]string{routeGlue: "glue/ingress_calls.go.in"},
	}, part{from: 26, seams: []seam{
		{router, "Start", "its route providers", rule{find: "$providers, $_ := buildRouteProviders($*_)", after: "keepRouteObjects($providers)"}},
	}, glue: map[string]string{routeGlue: "glue/providers.go.in"}})
	// Shared environments and packages. From v1.24, Fission refuses a reference to either.
	register(part{
		through: 23,
		seams: []seam{
			{poolmgr, "GetFuncSvc", "the function", rule{first: "$Function = utils.WithLocalEnvironment($Context, $Function)"}},
			{poolmgr, "RefreshFuncPods", "the function", rule{first: "$Function = *utils.WithLocalEnvironment($Context, &$Function)"}},
			{"pkg/fetcher/config/config.go", "NewSpecializeRequest", "the function", rule{first: "$Function = utils.WithLocalPackage($Function)"}},
			{builds, "build", "the read of the environment", readLocalEnvironment},
			{buildSteps, "buildPackage", "the read of the environment", readLocalEnvironment},
		},
		glue: map[string]string{"pkg/utils/nswatch_shared.go": "glue/shared.go.in"},
	})
}

package main

var readLocalEnvironment = rule{
	find:    "$api.Environments($pkg.Spec.Environment.Namespace).Get($ctx, $pkg.Spec.Environment.Name, metav1.GetOptions{})",
	replace: "utils.BuildEnvironment($ctx, $api, $pkg)",
}

func init() {
	// What Fission's delete handlers miss when a tenant is suspended or an object refused, and Ingresses.
	register(part{
		seams: []seam{
			{routes, "addTriggerHandlers", "the handler of triggers", rule{
				given: "createIngress($*_)", find: "$at.AddEventHandler($_)", replace: "$this.withOwnIngresses($at)"}},
			// That cache keeps a trigger's route for a function that has gone.
			{resolver, "resolve", "the lookup in its cache", rule{
				find:   "$_, $_ := $_.refCache.Get($_); if $at { $*_ }",
				suffix: map[string]string{"at": "== nil"}, replace: "$at && !utils.FollowsTenants()"}},
			// The result of the first update says when the build began.
			{builds, "build", "the loop that waits for a builder", rule{
				given: "$pkg, $_ := updatePackage($*_)", find: "$_.NextExists()", replace: "$at && !buildInterrupted($pkg)"}},
			{buildSteps, "updatePackage", "the package and its new status", rule{
				first: "$BuildStatus = pendingIfInterrupted($Package, $BuildStatus)"}},
		},
		glue: map[string]string{
			"pkg/utils/nswatch_served.go":      "glue/served.go.in",
			"pkg/router/nswatch_ingresses.go":  "glue/ingresses.go.in",
			"pkg/buildermgr/nswatch_builds.go": "glue/builds.go.in",
		},
	})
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

package main

import (
	"go/ast"
	"strings"
)

const (
	builds     = "pkg/buildermgr/pkgwatcher.go"
	buildSteps = "pkg/buildermgr/common.go"
)

func init() {
	// What Fission's delete handlers miss when a tenant is suspended or an object refused, and Ingresses.
	register(part{
		seams: []seam{
			{routes, "addTriggerHandlers", "the handler of triggers", 1, "withOwnIngresses(", keepIngresses},
			{"pkg/router/functionReferenceResolver.go", "resolve", "the lookup in its cache", 1, "FollowsTenants(", skipResolverCache},
			{builds, "build", "the loop that waits for a builder", 1, "buildInterrupted(", endInterruptedBuild},
			{buildSteps, "updatePackage", "the package and its new status", 1, "pendingIfInterrupted(", repeatInterruptedBuild},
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
			{poolmgr, "GetFuncSvc", "the function", 1, "WithLocalEnvironment(", startWith("*fv1.Function", "%[1]s = utils.WithLocalEnvironment(%[2]s, %[1]s)")},
			{poolmgr, "RefreshFuncPods", "the function", 1, "WithLocalEnvironment(", startWith("fv1.Function", "%[1]s = *utils.WithLocalEnvironment(%[2]s, &%[1]s)")},
			{"pkg/fetcher/config/config.go", "NewSpecializeRequest", "the function", 1, "WithLocalPackage(", startWith("*fv1.Function", "%[1]s = utils.WithLocalPackage(%[1]s)")},
			{builds, "build", "the read of the environment", 1, "BuildEnvironment(", readLocalEnvironment},
			{buildSteps, "buildPackage", "the read of the environment", 1, "BuildEnvironment(", readLocalEnvironment},
		},
		glue: map[string]string{"pkg/utils/nswatch_shared.go": "glue/shared.go.in"},
	})
}

// parameterOfType is "" if there is none.
func parameterOfType(f function, kind string) string {
	for _, field := range f.Type.Params.List {
		if f.textOf(field.Type) == kind && len(field.Names) == 1 {
			return field.Names[0].Name
		}
	}
	return ""
}

// startWith adds a first line, which is given the parameter of a type, and then the first parameter.
func startWith(kind, line string) func(function) []edit {
	return func(f function) []edit {
		parameter := parameterOfType(f, kind)
		if parameter == "" || len(f.Body.List) == 0 {
			return nil
		}
		return []edit{f.firstLine(line, parameter, f.parameters()[0])}
	}
}

// firstLine goes above any comment of the first statement.
func (f function) firstLine(format string, args ...any) edit {
	return f.insertAt(f.Body.Lbrace+1, f.newLine(f.Body.List[0])+format, args...)
}

func keepIngresses(f function) (edits []edit) {
	for _, call := range callsTo(f.Body, "AddEventHandler") {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && len(callsTo(call, "createIngress")) > 0 {
			edits = append(edits, f.replace(method.X, "%s.withOwnIngresses(%s)", f.receiver(), f.textOf(method.X)))
		}
	}
	return edits
}

// skipResolverCache: it keeps a trigger's route for a function that has gone.
func skipResolverCache(f function) (edits []edit) {
	for i, statement := range f.Body.List {
		test, isTest := statement.(*ast.IfStmt)
		if isTest && i > 0 && strings.HasSuffix(f.textOf(test.Cond), "== nil") && strings.Contains(f.textOf(f.Body.List[i-1]), "refCache.Get(") {
			edits = append(edits, f.insertAt(test.Cond.End(), " && !utils.FollowsTenants()"))
		}
	}
	return edits
}

// endInterruptedBuild: the package is the result of the first update, which says when the build began.
func endInterruptedBuild(f function) (edits []edit) {
	var pkg string
	for _, statement := range f.Body.List {
		if assignment, ok := statement.(*ast.AssignStmt); ok && pkg == "" && len(callsTo(assignment, "updatePackage")) == 1 {
			pkg = f.textOf(assignment.Lhs[0])
		} else if loop, ok := statement.(*ast.ForStmt); ok && pkg != "" && loop.Cond != nil && len(callsTo(loop.Cond, "NextExists")) == 1 {
			edits = append(edits, f.insertAt(loop.Cond.End(), " && !buildInterrupted(%s)", pkg))
		}
	}
	return edits
}

func repeatInterruptedBuild(f function) []edit {
	pkg, status := parameterOfType(f, "*fv1.Package"), parameterOfType(f, "fv1.BuildStatus")
	if pkg == "" || status == "" || len(f.Body.List) == 0 {
		return nil
	}
	return []edit{f.firstLine("%[2]s = pendingIfInterrupted(%[1]s, %[2]s)", pkg, status)}
}

// readLocalEnvironment replaces client.Environments(pkg.Spec.Environment.Namespace).Get(ctx, ...).
func readLocalEnvironment(f function) (edits []edit) {
	for _, get := range callsTo(f.Body, "Get") {
		for _, environments := range callsTo(get.Fun, "Environments") {
			method, isMethod := environments.Fun.(*ast.SelectorExpr)
			if !isMethod || len(environments.Args) != 1 || len(get.Args) != 3 {
				continue
			}
			if pkg, ok := strings.CutSuffix(f.textOf(environments.Args[0]), ".Spec.Environment.Namespace"); ok {
				edits = append(edits, f.replace(get, "utils.BuildEnvironment(%s, %s, %s)", f.textOf(get.Args[0]), f.textOf(method.X), pkg))
			}
		}
	}
	return edits
}

package main

import (
	"go/ast"
	"slices"
	"strings"
)

// Each function here returns one edit per occurrence of its seam, and none where
// the code has another shape. The names that they insert are in glue/.

const staticMap = "FissionResourceNS"

func isPerNamespace(name string) bool {
	return strings.HasSuffix(name, "Lister") || strings.HasSuffix(name, "Informer")
}

func loopsOverNamespaces(f function) []*ast.RangeStmt {
	return slices.DeleteFunc(all[*ast.RangeStmt](f.Body), func(loop *ast.RangeStmt) bool { return lastName(loop.X) != staticMap })
}

func startTenancy(f function) (edits []edit) {
	for _, statement := range all[*ast.ExprStmt](f.Body) {
		if call, ok := statement.X.(*ast.CallExpr); ok && lastName(call.Fun) == "startRequestedService" && len(call.Args) >= 4 {
			a := call.Args
			edits = append(edits, f.lineBefore(statement, "startTenancy(%s, %s, %s, %s)", f.textOf(a[0]), f.textOf(a[1]), f.textOf(a[2]), f.textOf(a[3])))
		}
	}
	return edits
}

// collapseResult passes a helper's result to the glue, with its three
// parameters but the first skip.
func collapseResult(glue string, skip int) func(function) []edit {
	return func(f function) []edit {
		last, result := f.result()
		if last == nil || len(f.parameters()) != 3 {
			return nil
		}
		return []edit{f.lineBefore(last, "%s(%s, %s)", glue, result, strings.Join(f.parameters()[skip:], ", "))}
	}
}

// factoryLoop fills a map with one factory per namespace.
type factoryLoop struct {
	*ast.RangeStmt
	factories, client, resync string
}

func factoryLoops(f function) (found []factoryLoop) {
	for _, loop := range loopsOverNamespaces(f) {
		if len(loop.Body.List) != 1 {
			continue
		}
		if assignment, ok := loop.Body.List[0].(*ast.AssignStmt); ok {
			entry, isEntry := assignment.Lhs[0].(*ast.IndexExpr)
			call, isCall := assignment.Rhs[0].(*ast.CallExpr)
			if isEntry && isCall && strings.Contains(lastName(call.Fun), "SharedInformerFactory") && len(call.Args) >= 2 {
				found = append(found, factoryLoop{loop, f.textOf(entry.X), f.textOf(call.Args[0]), f.textOf(call.Args[1])})
			}
		}
	}
	return found
}

func collapseFactories(f function) (edits []edit) {
	for _, loop := range factoryLoops(f) {
		edits = append(edits, f.lineAfter(loop, "utils.FollowTenantObjects(%s, %s, %s)", loop.factories, loop.client, loop.resync))
	}
	return edits
}

func cacheLists(f function) (edits []edit) {
	for _, loop := range factoryLoops(f) {
		edits = append(edits, f.lineBefore(loop, "%[1]s = utils.WithCachedLists(%[1]s)", loop.client))
	}
	return edits
}

func rekeyLookups(f function) (edits []edit) {
	for _, lookup := range readsOf(f.Body, isPerNamespace) {
		edits = append(edits, f.replace(lookup.Index, "utils.TenantKey(%s, %s)", f.textOf(lookup.X), f.textOf(lookup.Index)))
	}
	return edits
}

// rekeyParameter serves a getter, whose one parameter is the key.
func rekeyParameter(f function) (edits []edit) {
	for _, lookup := range readsOf(f.Body, isPerNamespace) {
		if key := f.textOf(lookup.Index); slices.Equal(f.parameters(), []string{key}) {
			edits = append(edits, f.lineBefore(f.Body.List[0], "%[2]s = utils.TenantKey(%[1]s, %[2]s)", f.textOf(lookup.X), key))
		}
	}
	return edits
}

func listBuilderPods(f function) (edits []edit) {
	for _, list := range callsTo(f.Body, "List") {
		if lookups := readsOf(list.Fun, isPerNamespace); len(lookups) == 1 && len(callsTo(list, "GetStore")) == 1 {
			edits = append(edits, f.replace(list, "utils.BuilderPods(%s, %s)", f.textOf(lookups[0].X), f.textOf(lookups[0].Index)))
		}
	}
	return edits
}

func rangeOver(namespaces string) func(function) []edit {
	return func(f function) (edits []edit) {
		for _, loop := range loopsOverNamespaces(f) {
			edits = append(edits, f.replace(loop.X, "%s", namespaces))
		}
		return edits
	}
}

func rangeOverStatic(f function) (edits []edit) {
	for _, loop := range loopsOverNamespaces(f) {
		if field, ok := loop.X.(*ast.SelectorExpr); ok {
			edits = append(edits, f.replace(field, "staticNamespaces(%s)", f.textOf(field.X)))
		}
	}
	return edits
}

func endlessLoops(f function) (found []*ast.ForStmt) {
	for _, statement := range f.Body.List {
		if loop, ok := statement.(*ast.ForStmt); ok && loop.Init == nil && loop.Cond == nil && loop.Post == nil {
			found = append(found, loop)
		}
	}
	return found
}

func waitForCaches(f function) (edits []edit) {
	for _, loop := range endlessLoops(f) {
		if parameters := f.parameters(); len(parameters) == 1 {
			edits = append(edits, f.lineBefore(loop, "utils.WaitForTenantCaches(%s)", parameters[0]))
		}
	}
	return edits
}

// markRouteTables marks where the router is asked for a table, and where it has swapped in the last part.
func markRouteTables(f function) (edits []edit) {
	const requests = "updateRouterRequestChannel"
	for _, loop := range endlessLoops(f) {
		var swap ast.Stmt
		for _, statement := range loop.Body.List {
			if _, waits := statement.(*ast.SelectStmt); waits && strings.Contains(f.textOf(statement), requests) {
				edits = append(edits, f.lineAfter(statement, "routeTableInUse := utils.BeginRouteTable(%s.%s)", f.receiver(), requests))
			} else if len(callsTo(statement, "updateRouter")) > 0 {
				swap = statement
			}
		}
		if swap != nil {
			edits = append(edits, f.lineAfter(swap, "routeTableInUse()"))
		}
	}
	return edits
}

func guardColdStart(f function) (edits []edit) {
	for _, call := range callsTo(f.Body, "GetFuncSvc") {
		if len(call.Args) == 2 {
			edits = append(edits, f.replace(call, "utils.ColdStart(%s, %s, %s)", f.textOf(call.Args[0]), f.textOf(call.Args[1]), f.textOf(call.Fun)))
		}
	}
	return edits
}

// guardMissingEntry: a function's entry can go while a cold start for it fails.
func guardMissingEntry(f function) (edits []edit) {
	for _, clause := range all[*ast.CaseClause](f.Body) {
		if len(clause.List) != 1 || lastName(clause.List[0]) != "markSpecializationFailure" || len(clause.Body) != 1 {
			continue
		}
		if test, ok := clause.Body[0].(*ast.IfStmt); ok && test.Else == nil && !strings.Contains(f.textOf(test.Cond), "||") {
			if entries := all[*ast.IndexExpr](test.Cond); len(entries) > 0 {
				edits = append(edits, f.insertAt(test.Cond.Pos(), "%s != nil && ", f.textOf(entries[0])))
			}
		}
	}
	return edits
}

// injectEarly: a tenant can leave before the manager runs, and the handler of a
// deleted function needs it.
func injectEarly(f function) []edit {
	last, manager := f.result()
	hasController := func(field *ast.KeyValueExpr) bool { return lastName(field.Key) == "poolPodC" }
	if last == nil || !slices.ContainsFunc(all[*ast.KeyValueExpr](f.Body), hasController) {
		return nil
	}
	return []edit{f.lineBefore(last, "%[1]s.poolPodC.InjectGpm(%[1]s)", manager)}
}

// cleanOwnNamespace: a deleted environment's pods are in its namespace, not the default one.
func cleanOwnNamespace(f function) (edits []edit) {
	cleanups := callsTo(f.Body, "cleanupPool")
	if len(cleanups) != 1 || len(cleanups[0].Args) != 2 {
		return nil
	}
	for _, call := range callsTo(f.Body, "ResolveNamespace") {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok {
			edits = append(edits, f.replace(call, "%s.GetFunctionNS(%s.Namespace)", f.textOf(method.X), f.textOf(cleanups[0].Args[1])))
		}
	}
	return edits
}

func endPollWithPool(f function) (edits []edit) {
	const field = "stopReadyPodControllerCh"
	if !f.mentions(field) {
		return nil
	}
	for _, loop := range endlessLoops(f) {
		edits = append(edits, f.insertAt(loop.Body.Pos(), "utils.PoolAlive(%s.%s) ", f.receiver(), field))
	}
	for _, statement := range f.Body.List {
		if loop, ok := statement.(*ast.RangeStmt); ok && lastName(loop.X) == "C" {
			edits = append(edits, f.replace(loop.X, "utils.WhilePoolAlive(%s, %s.%s)", f.textOf(loop.X), f.receiver(), field))
		}
	}
	return edits
}

func watchPatiently(f function) (edits []edit) {
	for _, call := range callsTo(f.Body, "createKubernetesWatch") {
		if len(call.Args) == 4 && len(callsTo(f.tree, "isStopped")) > 0 {
			arguments := string(f.text[f.offset(call.Lparen)+1 : f.offset(call.Rparen)])
			edits = append(edits, f.replace(call, "utils.PatientWatch(%s.isStopped, %s, %s)", f.receiver(), f.textOf(call.Fun), arguments))
		}
	}
	return edits
}

// deferAfterDone defers the result of a call on the item that a worker has taken.
func deferAfterDone(f function, call string) (edits []edit) {
	for _, done := range all[*ast.DeferStmt](f.Body) {
		if lastName(done.Call.Fun) == "Done" && len(done.Call.Args) == 1 {
			edits = append(edits, f.lineAfter(done, "defer "+call+"()", f.textOf(done.Call.Args[0])))
		}
	}
	return edits
}

func lockTrigger(f function) []edit { return deferAfterDone(f, "utils.LockTrigger(%s)") }

func lockDeletedTrigger(f function) []edit {
	const queue = "mqTriggerCreateUpdateQueue"
	if !f.mentions(queue) {
		return nil
	}
	return deferAfterDone(f, "utils.LockDeletedTrigger(%s, "+f.receiver()+"."+queue+".Add)")
}

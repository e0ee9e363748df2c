package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// seam is a place where Fission meets namespaces, and the edit that it needs.
type seam struct {
	file, function string
	// what names the seam for a user, if it is missed.
	what string
	// count is how often it occurs in the function.
	count int
	// marker is text that each edit leaves in the function.
	marker string
	edit   func(function) []edit
}

const (
	helpers    = "pkg/utils/informer.go"
	executor   = "pkg/executor/executor.go"
	poolmgr    = "pkg/executor/executortype/poolmgr/gpm.go"
	pool       = "pkg/executor/executortype/poolmgr/gp.go"
	poolPods   = "pkg/executor/executortype/poolmgr/poolpodcontroller.go"
	newdeploy  = "pkg/executor/executortype/newdeploy/newdeploymgr.go"
	containers = "pkg/executor/executortype/container/containermgr.go"
	routes     = "pkg/router/httpTriggers.go"
	queues     = "pkg/mqtrigger/mqtmanager.go"
)

func init() {
	register(part{seams: tenantSeams, glue: map[string]string{
		"pkg/utils/nswatch.go":          "glue/utils.go.in",
		"cmd/fission-bundle/nswatch.go": "glue/main.go.in",
	}})
}

// tenantSeams make every role follow tenants.
var tenantSeams = []seam{
	{"cmd/fission-bundle/main.go", "main", "the call of startRequestedService", 1, "startTenancy(", startTenancy},

	// One informer or factory for all tenants, in place of one per namespace.
	{helpers, "GetInformersForNamespaces", "the map that it returns", 1, "followTenants(", collapseResult("followTenants", 0)},
	{helpers, "GetK8sInformersForNamespaces", "the map that it returns", 1, "followTenants(", collapseResult("followTenants", 0)},
	{helpers, "GetInformerEventChecker", "the map that it returns", 1, "followTenantEvents(", collapseResult("followTenantEvents", 1)},
	{helpers, "GetInformerFactoryByExecutor", "the map that it returns", 1, "followTenantWorkloads(", collapseResult("followTenantWorkloads", 0)},
	{executor, "StartExecutor", "the loop that makes a factory per namespace", 1, "FollowTenantObjects(", collapseFactories},
	{"cmd/fission-bundle/mqtrigger/mqtrigger.go", "Start", "the loop that makes a factory per namespace", 1, "FollowTenantObjects(", collapseFactories},

	// Lookups in those maps.
	{poolmgr, "IsValid", "the lookup of a lister", 1, "TenantKey(", rekeyLookups},
	{poolPods, "processRS", "the lookup of a lister", 1, "TenantKey(", rekeyLookups},
	{poolPods, "envDeleteQueueProcessFunc", "the lookup of a lister", 1, "TenantKey(", rekeyLookups},
	{poolPods, "spCleanupPodQueueProcessFunc", "the lookup of a lister", 1, "TenantKey(", rekeyLookups},
	{newdeploy, "IsValid", "the two lookups of a lister", 2, "TenantKey(", rekeyLookups},
	{containers, "IsValid", "the two lookups of a lister", 2, "TenantKey(", rekeyLookups},
	{poolPods, "getEnvLister", "the lookup of a lister", 1, "TenantKey(", rekeyParameter},
	{queues, "getMqtLister", "the lookup of a lister", 1, "TenantKey(", rekeyParameter},
	{"pkg/router/functionReferenceResolver.go", "getInformerByNamespace", "the lookup of an informer", 1, "TenantKey(", rekeyParameter},
	{"pkg/buildermgr/pkgwatcher.go", "build", "the list of a namespace's pods", 1, "BuilderPods(", listBuilderPods},

	// Loops over the static namespaces.
	{executor, "StartExecutor", "the Fission client", 1, "WithCachedLists(", cacheLists},
	{poolmgr, "doIdleObjectReaper", "the two loops over namespaces", 2, "CachedNamespaces(", rangeOver("utils.CachedNamespaces()")},
	{newdeploy, "doIdleObjectReaper", "the loop over namespaces", 1, "CachedNamespaces(", rangeOver("utils.CachedNamespaces()")},
	{"pkg/storagesvc/archivePruner.go", "getOrphanArchives", "the loop over namespaces", 1, "EveryNamespace(", rangeOver("utils.EveryNamespace()")},
	{"pkg/utils/serviceaccount.go", "runSACheck", "the loop over namespaces", 1, "staticNamespaces(", rangeOverStatic},

	// What goes wrong once namespaces come and go.
	{routes, "updateRouter", "the loop that builds the route table", 1, "WaitForTenantCaches(", waitForCaches},
	{routes, "updateRouter", "the wait for a request, and the swap of the route table", 2, "routeTableInUse", markRouteTables},
	{executor, "createServiceForFunction", "the call of GetFuncSvc", 1, "ColdStart(", guardColdStart},
	{"pkg/executor/fscache/poolcache.go", "service", "the case markSpecializationFailure", 1, "] != nil && ", guardMissingEntry},
	{poolmgr, "MakeGenericPoolManager", "the manager that it returns", 1, "InjectGpm(", injectEarly},
	{poolPods, "envDeleteQueueProcessFunc", "the call of ResolveNamespace", 1, "GetFunctionNS(", cleanOwnNamespace},
	{pool, "updateCPUUtilizationSvc", "the endless loop", 1, "PoolAlive(", endPollWithPool},
	{"pkg/kubewatcher/kubewatcher.go", "restartWatch", "the call of createKubernetesWatch", 1, "PatientWatch(", watchPatiently},
	{queues, "mqTriggerCreateUpdateQueueProcessFunc", "the deferred call of Done", 1, "LockTrigger(", lockTrigger},
	{queues, "mqTriggerDeleteQueueProcessFunc", "the deferred call of Done", 1, "LockDeletedTrigger(", lockDeletedTrigger},
}

// find returns no edit for a seam that has been edited already.
func (s seam) find(file *source) ([]edit, error) {
	named := slices.DeleteFunc(file.functions(), func(f function) bool { return !f.isNamed(s.function) })
	if len(named) != 1 {
		return nil, fmt.Errorf("%s: want one function %s, found %d", s.file, s.function, len(named))
	}
	f := named[0]
	done := strings.Count(f.textOf(f.Body), s.marker)
	if done == s.count {
		return nil, nil
	}
	if edits := s.edit(f); done == 0 && len(edits) == s.count {
		return edits, nil
	}
	return nil, fmt.Errorf("%s:%d: in %s, did not recognise %s", s.file, f.files.Position(f.Pos()).Line, s.function, s.what)
}

// editSeams returns the new text of each file that has a seam, or names every seam that it missed.
func editSeams(checkout fs.FS, seams []seam, fission string) (map[string][]byte, error) {
	edited := map[string][]byte{}
	var missed []error
	for _, first := range seams {
		if _, seen := edited[first.file]; !seen {
			text, err := editFile(checkout, seams, first.file, fission)
			edited[first.file], missed = text, append(missed, err)
		}
	}
	if err := errors.Join(missed...); err != nil {
		return nil, fmt.Errorf("this is not Fission v1.22 to v1.24 as released; these seams differ:\n%w", err)
	}
	return edited, nil
}

func editFile(checkout fs.FS, seams []seam, name, fission string) ([]byte, error) {
	text, err := fs.ReadFile(checkout, name)
	if err != nil {
		return nil, err
	}
	file, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	var edits []edit
	var missed []error
	for _, s := range seams {
		if s.file == name {
			found, err := s.find(file)
			edits, missed = append(edits, found...), append(missed, err)
		}
	}
	if slices.ContainsFunc(edits, func(e edit) bool { return strings.Contains(e.text, "utils.") }) {
		found, err := file.addImport(fission, "/pkg/utils")
		if edits = append(edits, found...); err != nil {
			missed = append(missed, fmt.Errorf("%s: %w", name, err))
		}
	}
	if err := errors.Join(missed...); err != nil {
		return nil, err
	}
	text = file.apply(edits)
	if _, err := parse(name, text); err != nil {
		return nil, fmt.Errorf("the edits would break this file: %w", err)
	}
	return text, nil
}

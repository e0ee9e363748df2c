package main

const (
	storageService  = "pkg/storagesvc/storagesvc.go"
	specialization  = "pkg/executor/executortype/poolmgr/gp_specialize.go"
	buildReconciler = "pkg/buildermgr/package_reconciler.go"
)

var (
	signForPod        = rule{find: "$_.HMACSecretFromEnv()", replace: "utils.PodKey($Context, $Pod.Namespace, $at)"}
	readTenantsSecret = rule{find: "fv1.TenantAuthKeysSecret", replace: "utils.KeysSecret($at)"}
)

func guardedStorage(verifier string) []seam {
	return []seam{
		{storageService, "StorageService.Start", "the routes that it serves", rule{
			given: pattern("$_." + verifier + "($key, $oldKey, $*_)"),
			find:  "$_.GetHandlerWithOTEL($at, $*_)", replace: "$this.guardArchives($Context, $at, $key, $oldKey)"}},
		{storageService, "StorageService.Start", "the verifier of signatures", rule{
			find: pattern("$_." + verifier + "($*_)"), replace: "unlessGuarded($at)"}},
	}
}

// These seams let each tenant use only its own archives and keys.
func init() {
	register(part{seams: []seam{
		{pruner, "ArchivePruner.Start", "the call of getOrphanArchives", rule{
			find: "$this.getOrphanArchives($ctx)", replace: "$this.pruneByOwners($ctx)"}},
	}, glue: map[string]string{
		"pkg/storagesvc/nswatch_archives.go": "glue/storagesvc.go.in",
	}}, part{through: 24, seams: []seam{
		{"pkg/storagesvc/stowClient.go", "MakeStowClient", "the container that it keeps", rule{
			find: "$_.container = $at", replace: "hideOwnerRecords($at)"}},
	}, glue: map[string]string{"pkg/storagesvc/nswatch_records.go": "glue/stow.go.in"},
	}, part{from: 25, seams: []seam{
		{"pkg/storagesvc/client.go", "MakeStorageClient", "the store that it keeps", rule{
			given: "$store, $_ := $_.dial()", find: "return &StorageClient{$*_}, nil", before: "$store = hideOwnerRecords($store)"}},
	}, glue: map[string]string{"pkg/storagesvc/nswatch_records.go": "glue/objectstore.go.in"},
	}, part{through: 22, seams: []seam{
		{storageService, "StorageService.Start", "the routes that it serves", rule{
			find: "$_.GetHandlerWithOTEL($at, $*_)", replace: "$this.guardArchives($Context, $at, nil, nil)"}},
	}}, part{from: 23, seams: []seam{
		{buildSteps, "buildPackage", "the key that it signs with", rule{
			find: "$_.HMACSecretFromEnv()", uses: "envBuilderNamespace", replace: "utils.PodKey($Context, envBuilderNamespace, $at)"}},
	}, glue: map[string]string{"pkg/utils/nswatch_keys.go": "glue/keys.go.in"}},
		part{from: 23, through: 26, seams: guardedStorage("ServiceVerifier")},
		part{from: 27, seams: guardedStorage("ServiceVerifierNamespaceFromHeader")},
		part{from: 23, through: 25, seams: []seam{{pool, "specializePod", "the key that it signs with", signForPod}}},
		part{from: 26, through: 26, seams: []seam{{specialization, "specializePod", "the key that it signs with", signForPod}}},
		// Fission's per-namespace keys.
		part{from: 27, seams: []seam{
			{specialization, "doSpecializePod", "the key that it signs with", signForPod},
			{specialization, "doSpecializePod", "the call of fetcherSigningNamespace", rule{
				find: "fetcherSigningNamespace($pod)", replace: "utils.SigningNamespace($Context, $pod)"}},
			{buildReconciler, "build", "the call of builderSigningNamespace", rule{
				uses: "builderNs", find: "builderSigningNamespace($pod, builderNs)", replace: "utils.SigningNamespace($Context, $pod)"}},
			{"pkg/fetcher/config/config.go", "internalAuthEnvVars", "the Secret of its keys", readTenantsSecret},
			{"pkg/buildermgr/environment_reconciler.go", "builderAuthEnvVars", "the Secret of its keys", readTenantsSecret},
		}, glue: map[string]string{
			"pkg/auth/hmac/nswatch.go":          "glue/hmac.go.in",
			"pkg/storagesvc/nswatch_folders.go": "glue/storage_folders.go.in",
		}})
}

package main

const storageService = "pkg/storagesvc/storagesvc.go"

// These seams let each tenant use only its own archives and keys.
func init() {
	register(part{
		seams: []seam{
			{"pkg/storagesvc/stowClient.go", "MakeStowClient", "the container that it keeps", rule{
				find: "$_.container = $at", replace: "hideOwnerRecords($at)"}},
		},
		glue: map[string]string{
			"pkg/storagesvc/nswatch_archives.go": "glue/storagesvc.go.in",
			"pkg/utils/nswatch_archives.go":      "glue/archives.go.in",
		},
	}, part{
		through: 22,
		seams: []seam{
			{storageService, "StorageService.Start", "the routes that it serves", rule{
				find: "$_.GetHandlerWithOTEL($at, $*_)", replace: "$this.guardArchives($Context, $at, nil, nil)"}},
		},
	}, part{
		from: 23,
		seams: []seam{
			{storageService, "StorageService.Start", "the routes that it serves", rule{
				given: "$_.ServiceVerifier($key, $oldKey, $*_)",
				find:  "$_.GetHandlerWithOTEL($at, $*_)", replace: "$this.guardArchives($Context, $at, $key, $oldKey)"}},
			{storageService, "StorageService.Start", "the verifier of signatures", rule{
				find: "$_.ServiceVerifier($*_)", replace: "unlessGuarded($at)"}},
			{pool, "specializePod", "the key that it signs with", rule{
				find: "$_.HMACSecretFromEnv()", replace: "utils.PodKey($Context, $Pod.Namespace, $at)"}},
			{buildSteps, "buildPackage", "the key that it signs with", rule{
				find: "$_.HMACSecretFromEnv()", uses: "envBuilderNamespace", replace: "utils.PodKey($Context, envBuilderNamespace, $at)"}},
		},
		glue: map[string]string{"pkg/utils/nswatch_keys.go": "glue/keys.go.in"},
	})
}

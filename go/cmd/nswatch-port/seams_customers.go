package main

// These seams let a customer use the command fission, which goes through the router where it would forward a port.
func init() {
	const storageURL = `$given := os.Getenv("FISSION_STORAGESVC_URL")`
	register(part{
		seams: []seam{
			{"cmd/fission-cli/app/app.go", "App", "the command that it returns", rule{
				given: "$root := &cobra.Command{$*_}", find: "return $root", before: "$root.PersistentPreRunE = utils.NotingFlags($root.PersistentPreRunE)"}},
			{"pkg/fission-cli/cmd/client.go", "NewClient", "the generator of its clients", rule{
				find: "crd.NewClientGeneratorWithRestConfig($client.RestConfig)", before: "$client.RestConfig = utils.AdaptConfig($client.RestConfig, $client.Namespace)"}},
			{"pkg/fission-cli/util/util.go", "GetStorageURL", "the check for a given URL", rule{
				given: storageURL, find: "len($given) > 0", replace: "$at || utils.IsCustomer()"}},
			{"pkg/fission-cli/util/util.go", "GetStorageURL", "the parsing of that URL", rule{
				given: storageURL, find: "url.Parse($given)", replace: "utils.StorageURL($at)"}},
			{"pkg/fission-cli/cmd/package/util/util.go", "getArchiveURL", "the call of GetSvcName", rule{
				find: "util.GetSvcName($*_)", replace: "utils.StorageHost($at)"}},
		},
		glue: map[string]string{"pkg/utils/nswatch_customer.go": "glue/customer.go.in"},
	}, part{from: 23, seams: []seam{
		{"pkg/storagesvc/client/client.go", "HMACSecretFromCluster", "the check for a client", rule{
			find: "$p2 == nil", replace: "$at || utils.IsCustomer()"}},
		{"pkg/router/router.go", "serve", "the handler behind its verifier", rule{
			given: "$verifier := hmacauth.ServiceVerifier($*_)", find: "$verifier($inner)", before: "utils.CallFunctionsBy($inner)"}},
	}})
}

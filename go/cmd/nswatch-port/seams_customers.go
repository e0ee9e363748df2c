package main

// These seams let a customer use the command fission, which goes through the router where it would forward a port.
func init() {
	register(part{
		seams: []seam{
			{"cmd/fission-cli/app/app.go", "App", "the command that it returns", rule{
				given: "$root := &cobra.Command{$*_}", find: "return $root", before: "$root.PersistentPreRunE = utils.NotingFlags($root.PersistentPreRunE)"}},
			{"pkg/fission-cli/cmd/client.go", "NewClient", "the generator of its clients", rule{
				find: "crd.NewClientGeneratorWithRestConfig($client.RestConfig)", before: "$client.RestConfig = utils.Command.Adapt($client.RestConfig, $client.Namespace)"}},
			{"pkg/fission-cli/util/util.go", "GetStorageURL", "its port-forward", rule{
				find: "SetupPortForward($*_)", before: "if utils.Command.IsCustomer() { return utils.CustomerStorageURL() }"}},
			{"pkg/fission-cli/util/util.go", "GetSvcName", "its start", rule{
				first: `if $p3 == "fission-storage" && utils.Command.IsCustomer() { return utils.Command.StorageHost() }`}},
		},
		glue: map[string]string{"pkg/utils/nswatch_customer.go": "glue/customer.go.in"},
	}, part{from: 23, seams: []seam{
		{"pkg/storagesvc/client/client.go", "HMACSecretFromCluster", "the check for a client", rule{
			find: "$p2 == nil", replace: "$at || utils.Command.IsCustomer()"}},
		{"pkg/router/router.go", "serve", "the handler behind its verifier", rule{
			given: "$verifier := hmacauth.ServiceVerifier($*_)", find: "$verifier($inner)", before: "utils.CallFunctionsBy($inner)"}},
	}})
}

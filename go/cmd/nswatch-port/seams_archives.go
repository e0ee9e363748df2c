package main

import (
	"go/ast"
	"slices"
)

const storageService = "pkg/storagesvc/storagesvc.go"

func init() {
	register(part{
		seams: []seam{
			{"pkg/storagesvc/stowClient.go", "MakeStowClient", "the container that it keeps", 1, "hideOwnerRecords(", hideOwnerRecords},
			{storageService, "StorageService.Start", "the routes that it serves", 1, "guardArchives(", guardArchives},
		},
		glue: map[string]string{
			"pkg/storagesvc/nswatch_archives.go": "glue/storagesvc.go.in",
			"pkg/utils/nswatch_archives.go":      "glue/archives.go.in",
		},
	}, part{
		from: 23,
		seams: []seam{
			{storageService, "StorageService.Start", "the verifier of signatures", 1, "unlessGuarded(", replaceVerifier},
			{pool, "specializePod", "the key that it signs with", 1, "PodKey(", signFor("pod", ".Namespace")},
			{buildSteps, "buildPackage", "the key that it signs with", 1, "PodKey(", signFor("envBuilderNamespace", "")},
		},
		glue: map[string]string{"pkg/utils/nswatch_keys.go": "glue/keys.go.in"},
	})
}

func hideOwnerRecords(f function) (edits []edit) {
	for _, assignment := range all[*ast.AssignStmt](f.Body) {
		if len(assignment.Lhs) == 1 && lastName(assignment.Lhs[0]) == "container" {
			edits = append(edits, f.replace(assignment.Rhs[0], "hideOwnerRecords(%s)", f.textOf(assignment.Rhs[0])))
		}
	}
	return edits
}

// guardArchives hands the guard the keys of Fission's verifier, in a release that has one.
func guardArchives(f function) (edits []edit) {
	keys := "nil, nil"
	for _, verifier := range callsTo(f.Body, "ServiceVerifier") {
		if len(verifier.Args) < 2 {
			return nil
		}
		keys = f.textOf(verifier.Args[0]) + ", " + f.textOf(verifier.Args[1])
	}
	for _, call := range callsTo(f.Body, "GetHandlerWithOTEL") {
		if len(call.Args) > 0 && slices.Contains(f.parameters(), "ctx") {
			edits = append(edits, f.replace(call.Args[0], "%s.guardArchives(ctx, %s, %s)", f.receiver(), f.textOf(call.Args[0]), keys))
		}
	}
	return edits
}

func replaceVerifier(f function) (edits []edit) {
	for _, verifier := range callsTo(f.Body, "ServiceVerifier") {
		edits = append(edits, f.replace(verifier, "unlessGuarded(%s)", f.textOf(verifier)))
	}
	return edits
}

// signFor replaces the master with the key of the namespace in a parameter, or in a field of it.
func signFor(parameter, field string) func(function) []edit {
	return func(f function) (edits []edit) {
		if !slices.Contains(f.parameters(), "ctx") || !slices.Contains(f.parameters(), parameter) {
			return nil
		}
		for _, master := range callsTo(f.Body, "HMACSecretFromEnv") {
			edits = append(edits, f.replace(master, "utils.PodKey(ctx, %s%s, %s)", parameter, field, f.textOf(master)))
		}
		return edits
	}
}

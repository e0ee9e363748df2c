package main

import (
	"go/ast"
	"go/token"
)

func init() {
	register(part{
		glue: map[string]string{"pkg/utils/nswatch_calls.go": "glue/calls.go.in"},
		seams: []seam{
			{"pkg/router/functionHandler.go", "handler", "the closing call of the proxy", 1, "AdmitCall(", admitCall},
			{"pkg/utils/httpserver/server.go", "StartServer", "the server that it makes", 1, "UntilDrained(", drainServer},
			{"pkg/publisher/webhookPublisher.go", "makeHTTPRequest", "the call of ctxhttp.Do", 1, "TriggerClient(", wrapTriggerClient},
			{"pkg/mqtrigger/messageQueue/kafka/consumer.go", "kafkaMsgHandler", "the call of its client's Do", 1, "TriggerClient(", wrapTriggerClient},
		},
	}, part{
		from:  24,
		seams: []seam{{routes, "addTriggerHandlers", "the comparison of generations", 1, "EquallyPublic(", noticePublic}},
	})
}

// admitCall wraps the proxy: by then a canary's function is chosen, and no cold start has begun.
func admitCall(f function) []edit {
	calls := callsTo(f.Body, "ServeHTTP")
	if len(calls) != 1 || f.receiver() == "" || !f.mentions("httpTrigger") {
		return nil
	}
	method, ok := calls[0].Fun.(*ast.SelectorExpr)
	if !ok || calls[0].End() != f.Body.List[len(f.Body.List)-1].End() {
		return nil
	}
	return []edit{f.replace(method.X, "utils.AdmitCall(%[1]s.function, %[1]s.httpTrigger, %[2]s)", f.receiver(), f.textOf(method.X))}
}

// drainServer replaces the context whose end makes the function stop its server.
func drainServer(f function) (edits []edit) {
	parameters := f.parameters()
	for _, assignment := range all[*ast.AssignStmt](f.Body) {
		if literal, ok := assignment.Rhs[0].(*ast.CompositeLit); ok && lastName(literal.Type) == "Server" && len(parameters) == 6 {
			ctx, service := parameters[0], parameters[3]
			edits = append(edits, f.lineAfter(assignment, "%[1]s = utils.UntilDrained(%[1]s, %[2]s, &%[3]s)", ctx, service, f.textOf(assignment.Lhs[0])))
		}
	}
	return edits
}

// wrapTriggerClient serves both client.Do(request) and ctxhttp.Do(ctx, client, request).
func wrapTriggerClient(f function) (edits []edit) {
	for _, call := range callsTo(f.Body, "Do") {
		var client ast.Expr
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && len(call.Args) == 1 {
			client = method.X
		} else if len(call.Args) == 3 {
			client = call.Args[1]
		} else {
			return nil
		}
		edits = append(edits, f.replace(client, "utils.TriggerClient(%s)", f.textOf(client)))
	}
	return edits
}

// noticePublic: the router skips an update that leaves the generation as it was, as an annotation does.
func noticePublic(f function) (edits []edit) {
	for _, test := range all[*ast.IfStmt](f.Body) {
		same, ok := test.Cond.(*ast.BinaryExpr)
		if !ok || same.Op != token.EQL {
			continue
		}
		before, isField := same.X.(*ast.SelectorExpr)
		after, isAlsoField := same.Y.(*ast.SelectorExpr)
		if isField && isAlsoField && before.Sel.Name == "Generation" && after.Sel.Name == "Generation" {
			edits = append(edits, f.insertAt(same.End(), " && utils.EquallyPublic(%s, %s)", f.textOf(before.X), f.textOf(after.X)))
		}
	}
	return edits
}

package main

// By then a canary's function is chosen, and no cold start has begun.
func admitCall(trigger pattern) seam {
	return seam{"pkg/router/functionHandler.go", "handler", "the call of the proxy", rule{
		find: "$at.ServeHTTP($_, $_)", uses: "httpTrigger", replace: "utils.AdmitCall($this.function, " + trigger + ", $at)"}}
}

// These seams admit, limit and count calls.
func init() {
	register(part{
		seams: []seam{
			// The end of the context makes the function stop its server.
			{"pkg/utils/httpserver/server.go", "StartServer", "the server that it makes", rule{
				find: "$server := http.Server{$*_}", after: "$Context = utils.UntilDrained($Context, $p4, &$server)"}},
			{"pkg/publisher/webhookPublisher.go", "makeHTTPRequest", "the call of ctxhttp.Do", rule{
				find: "ctxhttp.Do($_, $at, $_)", replace: "utils.TriggerClient($at)"}},
			{kafkaConsumer, "ConsumeClaim", "the call of its handler", rule{
				find: "$this.kafkaMsgHandler($message)", replace: "utils.InSession($ConsumerGroupSession.Context(), $message, $this.kafkaMsgHandler)"}},
			{kafkaConsumer, "kafkaMsgHandler", "the request that it repeats", rule{
				given: "$_.Do($request)", find: "$_ <= $_.MaxRetries", before: "$request = utils.WithSession($request, $p1)"}},
			{kafkaConsumer, "kafkaMsgHandler", "the call of its client's Do", rule{
				find: "$at.Do($_)", replace: "utils.TriggerClient($at)"}},
		},
	}, part{
		through: 24,
		seams:   []seam{admitCall("$this.httpTrigger")},
	}, part{
		from:  25,
		seams: []seam{admitCall("utils.LatestTrigger($this.httpTrigger)")},
	}, part{
		from: 26,
		seams: []seam{
			{"pkg/mcp/proxy.go", "Invoke", "the call of its client's Do", rule{find: "$at.Do($_)", replace: "utils.TriggerClient($at)"}},
		},
	}, part{
		from: 24, through: 24,
		seams: []seam{
			// The router skips an update that leaves the generation as it was, as an annotation does.
			{routes, "addTriggerHandlers", "the comparison of generations", rule{
				find: "$old.Generation == $new.Generation", replace: "$at && utils.EquallyPublic($old, $new)"}},
		},
	})
}

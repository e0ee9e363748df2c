package main

const (
	kafkaQueue    = "pkg/mqtrigger/messageQueue/kafka/kafka.go"
	kafkaConsumer = "pkg/mqtrigger/messageQueue/kafka/consumer.go"
)

// Fission finds a pod by its name alone.
var podInNamespace = rule{
	given: `strings.SplitAfter($object.GetName(), ".")`,
	find:  "if $service, $_ := $_.PodToFsvc.Load($_); $at { $*_ }", replace: "$at && runsIn($service, $object.GetNamespace())",
}

func onPool(step, ours pattern) rule {
	return rule{find: "$pool." + step + "($ctx)", replace: "$pool." + ours + "($ctx)"}
}

// containedFunctions covers the goroutines that an executor type starts for a function.
func containedFunctions(file string) []seam {
	through := func(wrapper pattern) rule {
		return rule{find: "$this.fnCreate($ctx, $function)", replace: wrapper + "($ctx, $function, $this.fnCreate)"}
	}
	return []seam{
		{file, "createFunction", "the call of fnCreate", through("utils.TryToCreate")},
		{file, "AdoptExistingResources", "the call of fnCreate", through("utils.TryToTakeOver")},
		{file, "updateFunction", "the new function", rule{first: "defer utils.Contain($p3)"}},
	}
}

// These seams keep the harm that an object, or a pod's answer, can do to its own tenant.
func init() {
	registerExecutorContainment()
	registerBuildContainment()
	registerTriggerContainment()
	register(part{seams: []seam{
		{"pkg/webhook/service.go", "Start", "the server that it makes", rule{find: "webhook.NewServer($_)", replace: "screened($at)"}},
	}, glue: map[string]string{"pkg/webhook/nswatch.go": "glue/webhook.go.in"}})
}

func registerExecutorContainment() {
	register(part{seams: []seam{
		{"pkg/executor/executortype/container/deployment.go", "getDeploymentSpec", "the check of the grace period", rule{
			find: "*$pod.TerminationGracePeriodSeconds >= 0", replace: "$pod != nil && $pod.TerminationGracePeriodSeconds != nil && $at"}},
		// It writes to the environment's maps, which other goroutines read.
		{"pkg/executor/executortype/poolmgr/gp_deployment.go", "genDeploymentSpec", "the environment", rule{first: "$Environment = $Environment.DeepCopy()"}},
		{poolmgr, "getPool", "the environment", rule{first: "defer utils.PoolTurn($Environment)()"}},
		{poolmgr, "WebsocketStartEventChecker", "the lookup of a pod", podInNamespace},
		{poolmgr, "NoActiveConnectionEventChecker", "the lookup of a pod", podInNamespace},
		{poolPods, "spCleanupPodQueueProcessFunc", "the lookup of a pod", podInNamespace},
		// Each of these two goroutines serves every tenant. A caller that hangs up could block the first
		// for ever, and a function that is deleted during a list could end the second.
		{"pkg/executor/fscache/poolcache.go", "service", "the channel of a waiting call", rule{
			find: "make(chan *FuncSvc)", replace: "make(chan *FuncSvc, 1)"}},
		{"pkg/executor/fscache/functionServiceCache.go", "service", "the return from its loop", rule{find: "return", replace: "continue"}},
		{"pkg/fetcher/client/client.go", "sendRequest", "its client", rule{first: "$Client = utils.FetcherClient($Client)"}},
	}, glue: map[string]string{
		"pkg/utils/nswatch_contain.go":                     "glue/contain.go.in",
		"pkg/executor/executortype/poolmgr/nswatch_pod.go": "glue/pod.go.in",
	}}, part{through: 24, seams: append(containedFunctions(newdeploy), containedFunctions(containers)...)},
		part{through: 24, seams: []seam{
			{poolPods, "NewPoolPodController", "the controller that it makes", rule{find: "$made := &PoolPodController{$*_}",
				after: "utils.TakeTurns(&$made.envDeleteQueue, &$made.envCreateUpdateQueue, &$made.spCleanupPodQueue)"}},
		}}, part{from: 25, seams: []seam{
			{"pkg/executor/util/util.go", "AdoptFunctions", "the call of create", rule{
				find: "$p5($ctx, $function)", replace: "utils.TryToAdopt($ctx, $function, $p5)"}},
		}}, part{through: 25, seams: []seam{
			{poolmgr, "service", "the call of setup", onPool("setup", "setUpForTenant")},
			{poolmgr, "service", "the call of destroy", onPool("destroy", "destroyForTenant")},
		}}, part{from: 26, seams: []seam{
			{poolmgr, "handleGetPool", "the call of setup", onPool("setup", "setUpForTenant")},
			{poolmgr, "handleCleanupPool", "the call of destroy", onPool("destroy", "destroyForTenant")},
		}})
}

func registerBuildContainment() {
	const builderClient = "pkg/builder/client/client.go"
	capped := rule{find: "otelhttp.NewTransport($at)", replace: "utils.BuilderTransport($at)"}
	register(part{seams: []seam{
		{buildSteps, "buildPackage", "the package and its log", rule{uses: "buildLogs", first: "defer limitBuild(&$Context, $Package, &buildLogs)()"}},
	}}, part{through: 24, seams: []seam{
		{builds, "build", "the package", rule{first: "defer utils.BeginBuild($Context, $Package)()"}},
	}},
		part{through: 26, seams: []seam{{builderClient, "MakeClient", "its transport", capped}}},
		part{from: 27, seams: []seam{{builderClient, "makeBuilderClient", "its transport", capped}}})
}

func registerTriggerContainment() {
	register(part{seams: []seam{
		{"pkg/publisher/webhookPublisher.go", "svc", "the call of makeHTTPRequest", rule{
			find: "$this.makeHTTPRequest($request)", replace: "utils.InTurn($request.ctx, $request, $this.makeHTTPRequest)"}},
		{"pkg/timer/timer.go", "newCron", "the publisher that it makes", rule{
			find:    "publisher.MakeWebhookPublisher($logger, $url)",
			replace: "utils.TimerPublisher(&$TimeTrigger, publisher.MakeWebhookPublisher, $logger, $url)"}},
		{"pkg/kubewatcher/kubewatcher.go", "eventDispatchLoop", "the call of Publish", rule{
			find: "$at.Publish($*_)", replace: "utils.PublisherFor(&$this.watch, $at)"}},

		{kafkaQueue, "Subscribe", "the call of Consume", rule{
			given: "$producer, $_ := sarama.NewSyncProducer($*_)", find: "$consumer.Consume($ctx, $topics, $handler)",
			replace: "utils.Consume($ctx, $MessageQueueTrigger, $producer, func() error { return $at })"}},
		{kafkaQueue, "Subscribe", "the wait for a session", rule{find: "<-$handler.ready", replace: "utils.AwaitSession($handler.ready)"}},
		// It also panics whenever a session ends while a call is under way, or is being refused.
		{kafkaConsumer, "ConsumeClaim", "its session", rule{first: "defer utils.ContainWhile($ConsumerGroupSession.Context(), $this.trigger)"}},
		{kafkaConsumer, "kafkaMsgHandler", "the loop of tries", rule{
			find: "$tried <= $_.MaxRetries", replace: "$at && utils.MayTry($this.trigger, $tried)"}},
		{kafkaConsumer, "kafkaMsgHandler", "the count of errors", rule{
			find:   "if $_, $_ := errorMessageMap[$text]; $_ { $*_ } else { $*_ }",
			before: "errorMessageMap := utils.ErrorCounts(errorMessageMap, $this.trigger, $text)"}},

		// A merge writes into maps that every tenant's pods share, such as the fetcher's resources.
		{"pkg/executor/util/merge.go", "MergeContainer", "its containers", rule{first: "$p1, $p2 = $p1.DeepCopy(), $p2.DeepCopy()"}},
		{"pkg/executor/util/merge.go", "MergePodSpec", "its patch", rule{first: "$p2 = $p2.DeepCopy()"}},

		{"pkg/canaryconfigmgr/prometheusClient.go", "getFunctionQueryLabels", "the texts of its query", rule{
			first: "$p1, $p3, $p4 = inQuotes($p1), inQuotes($p3), inQuotes($p4)"}},
	}, glue: map[string]string{"pkg/canaryconfigmgr/nswatch.go": "glue/canary.go.in"},
	}, part{through: 22, seams: []seam{
		{kafkaQueue, "Unsubscribe", "the call of Close", rule{find: "$consumer.Close()", replace: "utils.Unsubscribe($consumer.Close)"}},
	}}, part{from: 23, seams: []seam{
		{kafkaQueue, "Unsubscribe", "the call of Stop", rule{find: "$p1.Stop()", replace: "utils.Unsubscribe($p1.Stop)"}},
	}}, part{through: 24, seams: []seam{
		{queues, "MakeMessageQueueTriggerManager", "the manager that it makes", rule{find: "$made := MessageQueueTriggerManager{$*_}",
			after: "utils.TakeTurns(&$made.mqTriggerDeleteQueue, &$made.mqTriggerCreateUpdateQueue)"}},
		{"pkg/mqtrigger/scalermanager.go", "mqTriggerEventHandlers", "its two goroutines", twice(rule{
			find: "$trigger := obj.(*fv1.MessageQueueTrigger)", after: "defer utils.Contain($trigger)"})},
		{"pkg/canaryconfigmgr/canaryConfigMgr.go", "addCanaryConfig", "the configuration", rule{first: "defer utils.Contain($CanaryConfig)"}},
	}}, part{from: 26, seams: []seam{
		{"pkg/mcp/proxy.go", "Invoke", "the tool", rule{first: "$this = $this.forTenant($ToolEntry.Namespace)"}},
		{"pkg/mcp/registry.go", "Upsert", "the comparison of two functions", rule{
			find: "fnKey($namespace, $name) >= fnKey($holder, $_)", replace: "yieldsTool($at, $namespace, $name, $holder)"}},
	}, glue: map[string]string{"pkg/mcp/nswatch.go": "glue/tools.go.in"}})
}

package nswatch

// RouteJudge gives routes an owner. It is implemented by the managers of packages native and nswatchtest.
type RouteJudge interface {
	// JudgeRoutes takes what has changed since the last call. Call it from one goroutine at a time.
	JudgeRoutes(RouteNews) (RouteAnswer, error)
}

// RouteNews is what a router has learned.
type RouteNews struct {
	// Removed is applied before Triggers.
	Removed  []ObjectName   `json:"removed"`
	Triggers []RouteTrigger `json:"triggers"`
	// Record is set if the stored record of owners has changed, and empty if there is none.
	Record *string `json:"record"`
	// Features is Fission's file config.yaml, which says where its login is. Give it with every call.
	Features string `json:"features"`
	// Decide is true once the router has told of all its first triggers.
	Decide bool `json:"decide"`
	// Complete is true with the first decision, if no tenant's triggers are still to come.
	Complete bool `json:"complete"`
	// CanStore is true if the router could store the record now.
	CanStore bool `json:"canStore"`
	// FollowSources is true if the router will admit calls that have a Source.
	FollowSources bool `json:"followSources"`
}

// ObjectName names an object of a known kind.
type ObjectName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// RouteTrigger is an HTTPTrigger that is new or has changed.
type RouteTrigger struct {
	// Object encodes to JSON with the trigger's name, namespace, creation time and spec.
	Object any `json:"object"`
	// Works says that its functions exist.
	Works bool `json:"works"`
}

// RouteAnswer is what follows from RouteNews.
type RouteAnswer struct {
	// Verdicts has those that have changed. A trigger is served until it gets one.
	Verdicts []RouteVerdict `json:"verdicts"`
	// RecordIn is the ConfigMap to follow, if routes have owners.
	RecordIn *RecordPlace `json:"recordIn"`
	// Record is the text to store there, unless the ConfigMap has changed meanwhile.
	Record string `json:"record"`
}

// RouteVerdict says whether a trigger is served.
type RouteVerdict struct {
	ObjectName
	// Reason is empty unless it is refused.
	Reason string `json:"reason"`
	// OnlyIngress says that it keeps its route, and lacks only its Ingress or HTTPRoute.
	OnlyIngress bool `json:"onlyIngress"`
}

// RecordPlace is a key of a ConfigMap.
type RecordPlace struct {
	ObjectName
	Key string `json:"key"`
}

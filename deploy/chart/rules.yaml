# What each role may do: `tenant` in each tenant, and `informers` (list and
# watch) everywhere when informers.mode is cluster. `svc` is the label of its
# pods in Fission's chart, if they serve our metrics. `starts` names the role whose
# account runs the pods that it starts. `calls` marks a role that calls functions.
#
# `tenant` is what Fission's chart, v1.22.0 to v1.24.0, grants in a listed
# namespace, less three things: making ServiceAccounts, Roles and RoleBindings
# and the access reviews that go with it; reading CustomResourceDefinitions, which
# means nothing in a namespace; and writing ReplicationControllers, which no
# release does. The guard relies on the first and the last: see _guard.tpl.
# It adds writing Events, by which a role tells a tenant what is wrong with an object.
#
# Each of `changes` holds from a minor release on. It adds to `tenant`, and its
# `informers` take the place of the role's. The doctor knows these releases too.

verbs:
  - &get [get]
  - &read [get, list, watch]
  - &report [create, patch]
  - &status [get, update, patch]
  - &record [get, list, watch, create, patch]
  - &run [get, list, watch, create, patch, delete]
  - &all [get, list, watch, create, update, patch, delete]

roles:
  fetcher:
    inTenant: true
    tenant:
      - {apiGroups: [fission.io], resources: [packages], verbs: *get}
      - {apiGroups: [""], resources: [configmaps, pods, secrets], verbs: *get}
      - {apiGroups: [""], resources: [events], verbs: [get, list, watch, create, update, patch]}
    changes:
      - {from: 26, moreInTenant: [{apiGroups: [""], resources: [serviceaccounts], verbs: *get}]}

  builder:
    inTenant: true
    tenant:
      - {apiGroups: [fission.io], resources: [packages], verbs: *get}
      - {apiGroups: [""], resources: [configmaps, secrets], verbs: *get}

  executor:
    svc: executor
    starts: fetcher
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [functions/status], verbs: *status}
      - {apiGroups: [""], resources: [pods, services], verbs: *run}
      - {apiGroups: [""], resources: [events], verbs: *record}
      - {apiGroups: [""], resources: [configmaps, secrets], verbs: *read}
      - {apiGroups: [apps], resources: [deployments, deployments/scale, replicasets], verbs: *all}
      - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: *all}
      - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}
    informers:
      fission.io: [environments, functions]
      "": [events, pods, services]
      apps: [deployments, replicasets]
    changes:
      - {from: 25, moreInTenant: [{apiGroups: [""], resources: [services], verbs: [update]}]}

  buildermgr:
    svc: buildermgr
    starts: builder
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [functions/status], verbs: *status}
      - {apiGroups: [""], resources: [pods, services], verbs: *run}
      - {apiGroups: [""], resources: [configmaps, secrets], verbs: *read}
      - {apiGroups: [apps], resources: [deployments], verbs: [list, create, delete]}
      - {apiGroups: [apps], resources: [replicasets], verbs: [list, delete]}
      - {apiGroups: [""], resources: [events], verbs: *report}
    informers:
      fission.io: [environments, packages]
      "": [pods]
    changes:
      - from: 25
        moreInTenant: [{apiGroups: [fission.io], resources: [packages/status], verbs: *status}]
        informers: {fission.io: [environments, packages]}

  router:
    svc: router
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, httptriggers, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [httptriggers/status], verbs: *status}
      - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *all}
      - {apiGroups: [""], resources: [events], verbs: *report}
    informers:
      fission.io: [functions, httptriggers]
    changes:
      - from: 26
        moreInTenant: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *read}]
        informers: {fission.io: [functions, httptriggers], discovery.k8s.io: [endpointslices]}

  timer:
    svc: timer
    calls: true
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, packages, timetriggers], verbs: *all}
      - {apiGroups: [fission.io], resources: [timetriggers/status], verbs: *status}
      - {apiGroups: [""], resources: [events], verbs: *report}
    informers:
      fission.io: [timetriggers]

  kubewatcher:
    svc: kubewatcher
    calls: true
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, kuberneteswatchtriggers, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [kuberneteswatchtriggers/status], verbs: *status}
      - {apiGroups: [""], resources: [configmaps, events, pods, replicationcontrollers, secrets, services], verbs: *read}
      - {apiGroups: [batch], resources: [jobs], verbs: *read}
      - {apiGroups: [""], resources: [events], verbs: *report}
    informers:
      fission.io: [kuberneteswatchtriggers]

  kafka:
    svc: mqtrigger
    calls: true
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, messagequeuetriggers, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [messagequeuetriggers/status], verbs: *status}
      - {apiGroups: [""], resources: [configmaps, events, pods, secrets, services], verbs: *run}
      - {apiGroups: [apps], resources: [deployments, deployments/scale, replicasets], verbs: *all}
    informers:
      fission.io: [messagequeuetriggers]

  keda:
    svc: mqtrigger-keda
    tenant:
      - {apiGroups: [fission.io], resources: [environments, functions, messagequeuetriggers, packages], verbs: *all}
      - {apiGroups: [fission.io], resources: [messagequeuetriggers/status], verbs: *status}
      - {apiGroups: [""], resources: [pods, services], verbs: *run}
      - {apiGroups: [""], resources: [events], verbs: *record}
      - {apiGroups: [""], resources: [configmaps, secrets], verbs: *get}
      - {apiGroups: [apps], resources: [deployments, deployments/scale, replicasets], verbs: *all}
      - apiGroups: [keda.sh, keda.k8s.io]
        resources: [scaledjobs, scaledjobs/finalizers, scaledjobs/status, scaledobjects, triggerauthentications, triggerauthentications/status]
        verbs: *all
      - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}
    informers:
      fission.io: [messagequeuetriggers]

  canaryconfig:
    svc: canaryconfig
    tenant:
      - {apiGroups: [fission.io], resources: [canaryconfigs, httptriggers], verbs: [get, list, watch, update]}
      - {apiGroups: [""], resources: [pods], verbs: *read}
      - {apiGroups: [""], resources: [services], verbs: [list]}
      - {apiGroups: [""], resources: [events], verbs: *report}
    informers:
      fission.io: [canaryconfigs]
    changes:
      - from: 25
        moreInTenant: [{apiGroups: [fission.io], resources: [canaryconfigs/status], verbs: *status}]
        informers: {fission.io: [canaryconfigs, httptriggers]}

  mcp:
    svc: mcp
    calls: true
    tenant:
      - {apiGroups: [fission.io], resources: [functions], verbs: *read}
      - {apiGroups: [""], resources: [events], verbs: *report}
      - {apiGroups: [fission.io], resources: [functions/status], verbs: *status}
    informers:
      fission.io: [functions]

  logger:
    svc: logger
    tenant:
      - {apiGroups: [""], resources: [pods], verbs: *read}
    informers:
      "": [pods]

  # The archive pruner must see the packages of former tenants too, so it has no
  # tenant binding, and reads everywhere in both modes.
  storagesvc:
    svc: storagesvc
    informers:
      fission.io: [packages]

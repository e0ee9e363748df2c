# What values.yaml must do to each object, by its kind and name. An object that is null must be absent.
- objects:
    ConfigMap/nswatch:
      metadata: {namespace: faas}
      data:
        profile.json:
          fissionNamespace: faas
          revokeAfterSeconds: 77
          bindings:
            - {role: fetcher, serviceAccount: my-fetcher}
            - {role: builder, serviceAccount: my-builder}
            - {role: executor, serviceAccount: my-executor}
            - {role: buildermgr, serviceAccount: my-buildermgr}
            - {role: router, serviceAccount: my-router}
            - {role: timer, serviceAccount: my-timer}
            - {role: kubewatcher, serviceAccount: my-kubewatcher}
            - {role: kafka, serviceAccount: my-kafka}
            - {role: keda, serviceAccount: my-keda}
            - {role: canaryconfig, serviceAccount: my-canaryconfig}
            - {role: logger, serviceAccount: my-logger}
          isolation:
            podSecurity: baseline
            networkPolicy:
              ingress: [{from: [{podSelector: {matchLabels: {app: my-scraper}}}]}]
              egress: [{to: [{podSelector: {matchLabels: {app: my-database}}}]}]
            resourceQuota:
              hard: {pods: "50", requests.memory: 16Gi}
              scopes: [NotTerminating]
              scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [my-priority]}]}
            limitRange:
              limits:
                - type: Container
                  default: {memory: 512Mi}
                  defaultRequest: {memory: 64Mi}
                  min: {memory: 1Mi}
                  max: {memory: 3Gi}
                  maxLimitRequestRatio: {memory: "16"}
        settings.json: {selector: example.com/tenant=yes, removal: track-only, provisioner: separate}
    ClusterRoleBinding/nswatch-read-storagesvc: {subjects: [{name: my-storagesvc, namespace: faas}]}
    ClusterRoleBinding/nswatch-read-router: null
    ClusterRoleBinding/nswatch-provisioner: {subjects: [{name: my-provisioner, namespace: faas}]}
    Deployment/nswatch-provisioner:
      spec:
        replicas: 3
        template:
          spec:
            serviceAccountName: my-provisioner
            imagePullSecrets: [{name: my-pull-secret}]
            nodeSelector: {pool: my-pool}
            tolerations: [{key: my-taint, operator: Exists}]
            containers:
              - image: my-image
                args: [--fission-namespace=faas, --selector=example.com/tenant=yes, --removal=track-only]
                resources: {requests: {memory: 33Mi}}
    ValidatingAdmissionPolicy/nswatch-guard-former-tenants: null
    ValidatingAdmissionPolicy/nswatch-references: {spec: {variables: [{name: allowed, expression: '...["my-shared"]'}]}}
    ValidatingAdmissionPolicy/nswatch-routes: {spec: {variables: [{name: own, expression: 'request.namespace + ".fn.example.com"'}]}}
    ValidatingAdmissionPolicyBinding/nswatch-routes:
      spec: {matchResources: {namespaceSelector: {matchExpressions: [{key: example.com/tenant, values: ["yes"]}]}}}

- set: betweenTenants.routes.mode=prefix,provisioner.mode=none,betweenTenants.references.enabled=false,roles.kafka.enabled=false
  objects:
    ValidatingAdmissionPolicy/nswatch-routes: {spec: {variables: [{name: own, expression: '"/my-prefix/" + request.namespace'}]}}
    ValidatingAdmissionPolicy/nswatch-references: null
    ClusterRoleBinding/nswatch-provisioner: null
    ClusterRole/nswatch-tenant-kafka: null

- set: betweenTenants.routes.mode=any,provisioner.mode=executor,informers.mode=cluster,removal.strategy=dispatch-remove
  objects:
    ValidatingAdmissionPolicy/nswatch-routes: null
    ClusterRoleBinding/nswatch-provisioner: {subjects: [{name: my-executor}]}
    ClusterRoleBinding/nswatch-read-router: {subjects: [{name: my-router}]}
    ValidatingAdmissionPolicy/nswatch-guard-former-tenants: {}

# Only allowUnguarded lets this render.
- withoutPolicies: true
  objects:
    ValidatingAdmissionPolicy/nswatch-guard: null
    ClusterRoleBinding/nswatch-provisioner: {}

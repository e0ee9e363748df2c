# What values.yaml must do, on top of the values of 0.1.
- objects:
    ConfigMap/nswatch:
      data:
        profile.json: {bindings: [{role: mcp, serviceAccount: my-mcp}]}
        settings.json:
          fissionRelease: 27
          confirmedSelector: example.com/earlier=1
          previousSelectors: [example.com/earlier=1]
          betweenTenants:
            enforce: true
            ingress: {restricted: true, annotations: [my-key], tlsSecrets: [my-tls]}
            topics: {restricted: true, allowed: [my-topic]}
          callers: {mode: authenticated, audience: my-audience, cacheSeconds: 78}
          customer: {serviceAccount: my-caller}
          plans:
            my-plan:
              resourceQuota: {hard: {pods: "7"}}
              limitRange: {limits: [{type: Container, max: {cpu: "2"}}]}
              requestsPerSecond: 1.5
              burst: 3
              concurrentCalls: 4
          usage: {enabled: true, intervalSeconds: 79, url: "https://billing.example.com/events", tokenSecret: my-token}
          archives: {keys: false, isolate: true}
    ClusterRole/nswatch-tenant-router: {rules: [{resources: [endpointslices]}]}
    ClusterRole/nswatch-provisioner: {rules: [{verbs: [updatepsa]}]}
    ClusterRole/nswatch-customer: {rules: [{resources: [serviceaccounts/token], resourceNames: [my-caller]}]}
    ClusterRole/nswatch-write-keys: null
    ClusterRoleBinding/nswatch-read-addresses: {subjects: [{name: my-storagesvc}]}
    ClusterRoleBinding/nswatch-review-callers: {subjects: [{name: my-router}]}
    Role/nswatch-usage: {rules: [{resourceNames: [my-token]}]}
    ValidatingAdmissionPolicy/nswatch-guard-namespaces:
      spec: {variables: [{name: labels, expression: '..."my-label"'}, {name: annotations, expression: '..."my-annotation"'}]}
    ValidatingAdmissionPolicy/nswatch-guard-tokens: {spec: {validations: [{expression: '...["my-audience"]'}]}}
    ValidatingAdmissionPolicy/nswatch-ingress:
      spec: {variables: [{name: annotations, expression: '...["my-key"]'}, {name: secrets, expression: '...["my-tls"]'}]}
    ValidatingAdmissionPolicy/nswatch-topics: {spec: {variables: [{name: topics, expression: '...["my-topic"]'}]}}
    ValidatingAdmissionPolicy/nswatch-trigger-paths: {}
    PodMonitor/nswatch:
      metadata: {labels: {release: my-monitor}}
      spec: {podMetricsEndpoints: [{relabelings: [{replacement: "${1}:8080"}]}]}
    PrometheusRule/nswatch: {metadata: {labels: {release: my-rule}}}

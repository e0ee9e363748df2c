{{- $routes := .Values.betweenTenants.routes }}
{{- if and (include "nswatch.hasPolicies" .) (has $routes.mode (list "prefix" "host")) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-routes
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [httptriggers], operations: [CREATE, UPDATE]}
  # A trigger made before the policy may still be changed in other ways, as a canary's weights are.
  matchConditions:
    - name: route-changes
      expression: >-
        oldObject == null
        {{- range list "host" "relativeurl" "prefix" "createingress" "ingressconfig" "routeConfig" }} ||
        object.?spec.?{{ . }} != oldObject.?spec.?{{ . }}
        {{- end }}
  variables:
    - name: ingress
      expression: object.?spec.?createingress.orValue(false) || object.?spec.?routeConfig.?provider.orValue("") == "ingress"
    # From Fission v1.26. In an HTTPRoute, no host or no path means all.
    - name: gateway
      expression: object.?spec.?routeConfig.?provider.orValue("") == "gateway"
  {{- if eq $routes.mode "host" }}
    - name: own
      expression: >-
        request.namespace + {{ toJson $routes.hostSuffix }}
  validations:
    - reason: Forbidden
      messageExpression: >-
        "spec.host must be " + variables.own
      expression: object.?spec.?host.orValue("") == variables.own
    - reason: Forbidden
      messageExpression: >-
        "spec.ingressconfig.host must be " + variables.own
      expression: >-
        !variables.ingress || object.spec.?ingressconfig.?host.orValue("") in ["", variables.own]
    - reason: Forbidden
      messageExpression: >-
        "spec.routeConfig.hostnames must be [" + variables.own + "]"
      expression: >-
        object.?spec.?routeConfig.?hostnames.orValue(null) == null || size(object.spec.routeConfig.hostnames) == 0 ? !variables.gateway :
        object.spec.routeConfig.hostnames.all(host, host == variables.own)
  {{- else }}
    - name: own
      expression: >-
        {{ toJson $routes.pathPrefix }} + request.namespace
    - name: routed
      expression: >-
        [object.?spec.?relativeurl.orValue(""), object.?spec.?prefix.orValue("")].filter(path, path != "")
    - name: paths
      expression: >-
        variables.routed + [object.?spec.?ingressconfig.?path.orValue("")].filter(path, variables.ingress && path != "") +
        [object.?spec.?routeConfig.?path.orValue("")].filter(path, variables.gateway || path != "")
  validations:
    - reason: Forbidden
      messageExpression: >-
        "spec.relativeurl, spec.prefix, spec.ingressconfig.path and spec.routeConfig.path must be " + variables.own + " or lie under " + variables.own + "/"
      expression: >-
        size(variables.routed) > 0 && variables.paths.all(path, (path + "/").startsWith(variables.own + "/"))
    # The router pastes a {variable:pattern} into one regular expression for the whole path.
    - reason: Forbidden
      message: a path may not hold a parenthesis, a vertical bar or a .. segment, which could lead out of the tenant's prefix
      expression: >-
        variables.paths.all(path, !path.matches("[()|]|/[.][.](/|$)"))
    - reason: Forbidden
      messageExpression: >-
        variables.own + " belongs to the router itself: use another namespace, or another betweenTenants.routes.pathPrefix"
      expression: >-
        !(variables.own.split("/")[1] in ["fission-function", "router-healthz", "readyz", "auth"])
  {{- end }}
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-routes" "root" .) }}
{{- end }}

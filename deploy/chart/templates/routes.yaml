{{- include "nswatch.normalize" . -}}
{{- /* An expression: the tenant is granted every host that this field can stand for. src/base/hosts.rs says the same. */ -}}
{{- define "nswatch.isGranted" -}}
({{ . }}.matches("^([*][.]|[{][A-Za-z]+[}][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$") && variables.granted.exists(one, one.startsWith("*.") ? {{ . }}.endsWith(one.substring(1)) : {{ . }} == one))
{{- end }}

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
    - name: granted
      expression: >-
        namespaceObject.metadata.?annotations[?"nswatch.fission.io/hosts"].orValue("").lowerAscii().findAll("[^, \\t\\r\\n]*[^,. \\t\\r\\n]")
    - name: host
      expression: object.?spec.?host.orValue("")
    - name: ingressHost
      expression: object.?spec.?ingressconfig.?host.orValue("")
    - name: hostnames
      expression: >-
        object.?spec.?routeConfig.?hostnames.orValue(null) == null ? [] : object.spec.routeConfig.hostnames
  {{- if eq $routes.mode "host" }}
    - name: own
      expression: >-
        request.namespace + {{ toJson $routes.hostSuffix }}
  validations:
    - reason: Forbidden
      messageExpression: >-
        "spec.host must be " + variables.own + ", or a host that the tenant is granted"
      expression: >-
        variables.host == variables.own || {{ include "nswatch.isGranted" "variables.host" }}
    - reason: Forbidden
      messageExpression: >-
        "spec.ingressconfig.host must be " + variables.own + ", or a host that the tenant is granted"
      expression: >-
        !variables.ingress || variables.ingressHost in ["", variables.own] || {{ include "nswatch.isGranted" "variables.ingressHost" }}
    - reason: Forbidden
      messageExpression: >-
        "spec.routeConfig.hostnames must be [" + variables.own + "], or hosts that the tenant is granted"
      expression: >-
        size(variables.hostnames) == 0 ? !variables.gateway :
        variables.hostnames.all(host, host == variables.own || {{ include "nswatch.isGranted" "host" }})
  {{- else }}
    - name: own
      expression: >-
        {{ toJson $routes.pathPrefix }} + request.namespace
    - name: routed
      expression: >-
        [object.?spec.?relativeurl.orValue(""), object.?spec.?prefix.orValue("")].filter(path, path != "")
    # An Ingress for these takes its path from any of the fields.
    - name: hostnamesGranted
      expression: >-
        variables.hostnames.all(host, {{ include "nswatch.isGranted" "host" }})
    # Those that may be used on a host that the tenant is not granted.
    - name: paths
      expression: >-
        variables.routed.filter(path, !(variables.hostnamesGranted && {{ include "nswatch.isGranted" "variables.host" }})) +
        [object.?spec.?ingressconfig.?path.orValue("")].filter(path, variables.ingress && path != "" &&
          !(variables.hostnamesGranted && {{ include "nswatch.isGranted" "variables.ingressHost" }})) +
        [object.?spec.?routeConfig.?path.orValue("")].filter(path, (variables.gateway || path != "") &&
          !(variables.hostnamesGranted && size(variables.hostnames) > 0))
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

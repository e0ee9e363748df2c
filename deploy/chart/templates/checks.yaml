{{- include "nswatch.normalize" . -}}
{{- /* What values.schema.json cannot say. This file renders nothing. */ -}}

{{- /*
Helm deletes a value that a file leaves empty, with all that earlier files gave it, so its default may not be meant.
It is also missing if --reuse-values took an older chart's defaults. Then only what is in force can tell.
*/}}
{{- define "nswatch.checkPresent" }}
{{- range $key, $default := .defaults }}
{{- $inForce := get $.inForce $key }}
{{- if not (hasKey $.values $key) }}
{{- if or $.isWhole (and (hasKey $.inForce $key) (ne (toJson $inForce) (toJson $default))) }}
{{- fail (printf "%s%s is empty, which Helm reads as an order to forget what other values files set there: delete that line, or give it a value" $.path $key) }}
{{- end }}
{{- else if kindIs "map" $default }}
{{- include "nswatch.checkPresent" (dict "defaults" $default "values" (get $.values $key) "inForce" ($inForce | default dict) "isWhole" $.isWhole "path" (print $.path $key ".")) }}
{{- end }}
{{- end }}
{{- end }}
{{- $inForce := lookup "v1" "ConfigMap" .Values.fissionNamespace "nswatch" | dig "data" "settings.json" "{}" | fromJson }}
{{- include "nswatch.checkPresent" (dict "defaults" (set (include "nswatch.defaults" . | fromYaml) "plans" dict) "values" .Values
  "inForce" (pick $inForce "callers" "usage" "plans" "idle") "isWhole" .Values.valuesFormat "path" "") }}

{{- if not (or (include "nswatch.hasPolicies" .) .Values.allowUnguarded) }}
{{- fail "this cluster has no ValidatingAdmissionPolicy (admissionregistration.k8s.io/v1, Kubernetes 1.30), so nothing would confine the provisioner. Upgrade it, or accept that with --set allowUnguarded=true" }}
{{- end }}

{{- if and (eq .Values.provisioner.mode "executor") (not .Values.roles.executor.enabled) }}
{{- fail "provisioner.mode is executor, but roles.executor.enabled is false: enable the role, or choose the mode separate or none" }}
{{- end }}

{{- if and .Values.fissionVersion (not (include "nswatch.knownRelease" .)) }}
{{- fail (printf "fissionVersion is %s, which may have lost a 0: write it as v1.30" .Values.fissionVersion) }}
{{- end }}

{{- if and (.Values.roles.mcp).enabled (lt (include "nswatch.fissionRelease" . | int) 26) }}
{{- fail "roles.mcp.enabled is true, but Fission has that role only from v1.26: set fissionVersion to your release" }}
{{- end }}

{{- if and (eq .Values.betweenTenants.routes.mode "host") (not .Values.betweenTenants.routes.hostSuffix) }}
{{- fail "betweenTenants.routes.hostSuffix is empty, but the mode is host: set it to a domain with a leading dot, such as .fn.example.com" }}
{{- end }}

{{- /* Only a Helm that talks to the cluster sees kube-system. */}}
{{- $seesCluster := lookup "v1" "Namespace" "" "kube-system" }}
{{- if not (or $seesCluster .Values.fissionVersion) }}
{{- fail "fissionVersion is empty, and Helm cannot look at the cluster, as in `helm template` or Argo CD: set it to your release of Fission, such as v1.27" }}
{{- end }}
{{- if and (ne .Values.fissionNamespace .Release.Namespace) $seesCluster (not (lookup "v1" "Namespace" "" .Values.fissionNamespace)) }}
{{- fail (printf "fissionNamespace is %s, which does not exist: set it to where Fission runs, or install with --namespace %s --create-namespace" .Values.fissionNamespace .Values.fissionNamespace) }}
{{- end }}

{{- $ours := list "nswatch.fission.io/plan" "nswatch.fission.io/suspended" }}
{{- if has .Values.tenantLabel.key $ours }}
{{- fail (printf "tenantLabel.key is %s, which already has a meaning: choose another key" .Values.tenantLabel.key) }}
{{- end }}
{{- range (.Values.namespaceWebhooks).labels }}
{{- if or (eq . $.Values.tenantLabel.key) (has . $ours) (hasPrefix "pod-security.kubernetes.io/" .) }}
{{- fail (printf "namespaceWebhooks.labels lists %s, which the guard must protect: remove it" .) }}
{{- end }}
{{- end }}

{{- /* The arguments .quota and .range each name the values, such as "isolation", that hold that object. */}}
{{- define "nswatch.checkQuota" }}
{{- $defaults := dict "default" dict "defaultRequest" dict }}
{{- range dig "limitRange" "limits" list .limits }}
{{- if eq .type "Container" }}
{{- /* The API server fills a missing default from max, and a missing defaultRequest from default or min. */ -}}
{{- $_ := merge $defaults.default (.default | default dict) (.max | default dict) }}
{{- $_ := merge $defaults.defaultRequest (.defaultRequest | default dict) (.min | default dict) $defaults.default }}
{{- end }}
{{- end }}
{{- range $key, $_ := dig "resourceQuota" "hard" dict .limits }}
{{- $resource := $key | trimPrefix "limits." | trimPrefix "requests." }}
{{- $field := ternary "default" "defaultRequest" (hasPrefix "limits." $key) }}
{{- if and (has $resource (list "cpu" "memory")) (not (hasKey (get $defaults $field) $resource)) }}
{{- fail (printf "%s.resourceQuota.hard limits %s, which would refuse Fission's pods: add a Container limit with %s.%s to %s.limitRange.limits" $.quota $key $field $resource $.range) }}
{{- end }}
{{- end }}
{{- end }}
{{- include "nswatch.checkQuota" (dict "limits" .Values.isolation "quota" "isolation" "range" "isolation") }}

{{- $settings := include "nswatch.settings" . | fromJson }}
{{- range $name, $plan := $settings.plans }}
{{- if not (regexMatch "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$" $name) }}
{{- fail (printf "plans has the name %q, which no label can hold: use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end" $name) }}
{{- end }}
{{- if and $plan.burst (not $plan.requestsPerSecond) }}
{{- fail (printf "plans.%s has a burst but no requestsPerSecond, so it would limit nothing: set both, or neither" $name) }}
{{- end }}
{{- $limits := dict "resourceQuota" (or $plan.resourceQuota $.Values.isolation.resourceQuota) "limitRange" (or $plan.limitRange $.Values.isolation.limitRange) }}
{{- $own := print "plans." $name }}
{{- include "nswatch.checkQuota" (dict "limits" $limits "quota" (ternary $own "isolation" (hasKey $plan "resourceQuota")) "range" $own) }}
{{- end }}

{{- with $settings.betweenTenants }}
{{- range $name, $entries := dict "ingress.annotations" .ingress.annotations "ingress.tlsSecrets" .ingress.tlsSecrets "topics.allowed" .topics.allowed }}
{{- range $entries }}
{{- if not (and . (regexMatch "^([-A-Za-z0-9_./]|[{]namespace[}])*[*]?$" .)) }}
{{- fail (printf "betweenTenants.%s has the entry %q, which can match nothing: use letters, digits, '-', '_', '.', '/' and {namespace}, with * only at the end" $name .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with $settings.usage }}
{{- /* The URL is not quoted, since a mistaken one may hold a password. */}}
{{- if and .url (not (regexMatch "^https?://([-A-Za-z0-9_.]+|\\[[0-9A-Fa-f:.]+\\])(:[0-9]{1,5})?([/?][-A-Za-z0-9._~!$&'()*+,;=:@%/?]*)?$" .url)) }}
{{- fail "usage.url must be http://HOST[:PORT][/PATH] or the same with https, with no space, fragment or password: put a credential in usage.tokenSecret" }}
{{- end }}
{{- if and .tokenSecret (not .url) }}
{{- fail "usage.tokenSecret is set, but usage.url is empty: set the URL that the token is for" }}
{{- end }}
{{- end }}

{{- if and (eq $settings.callers.mode "authenticated") (not .Values.roles.router.enabled) }}
{{- fail "callers.mode is authenticated, but roles.router.enabled is false, so no router could review a token: enable the role" }}
{{- end }}

{{- $known := (.Files.Get "rules.yaml" | fromYaml).roles }}
{{- range $name, $role := .Values.roles }}
{{- if not (hasKey $known $name) }}
{{- fail (printf "roles has %q, which is no role: the roles are %s" $name (keys $known | sortAlpha | join ", ")) }}
{{- else if and (get $known $name).inTenant (eq $settings.customer.serviceAccount $role.serviceAccount) }}
{{- fail (printf "customer.serviceAccount is also the %s's account, whose rights every caller would get: choose another name" $name) }}
{{- end }}
{{- end }}

{{- include "nswatch.normalize" . -}}
{{- /* What an object may ask of its pods, and whose images it may name. src/rules gives the reasons. */ -}}

{{- /* An expression: the list or map at .path of .of, or else .none. A field may be absent or null. */ -}}
{{- define "nswatch.orNone" -}}
{{- $field := printf "%s.?%s" .of (replace "." ".?" .path) -}}
({{ $field }}.orValue(null) == null ? {{ .none | default "dyn([])" }} : {{ $field }}.value())
{{- end }}

{{- define "nswatch.podVariables" -}}
{{- $pods := list "spec.podspec" "spec.runtime.podspec" "spec.builder.podspec" }}
- name: pods
  expression: >-
    [{{ range $pods }}{{ include "nswatch.orNone" (dict "of" "object" "path" . "none" "dyn({})") }}, {{ end }}]
- name: containers
  expression: >-
    [{{ range list "runtime" "builder" }}{{ include "nswatch.orNone" (dict "of" "object" "path" (printf "spec.%s.container" .) "none" "dyn({})") }}, {{ end }}]
    {{- range $pod := $pods }}
    {{- range list "containers" "initContainers" "ephemeralContainers" }} +
    {{ include "nswatch.orNone" (dict "of" "object" "path" (printf "%s.%s" $pod .)) }}
    {{- end }}
    {{- end }}
{{- end }}

{{- $rules := (include "nswatch.settings" . | fromJson).betweenTenants }}
{{- if and (include "nswatch.hasPolicies" .) $rules.baselinePods }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-pods
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [environments, functions, messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: pod-changes
      expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    {{- include "nswatch.podVariables" . | trim | nindent 4 }}
    - name: contexts
      expression: (variables.pods + variables.containers).map(it, it.?securityContext.orValue(null) != null, it.securityContext)
  validations:
    {{- $capabilities := list "AUDIT_WRITE" "CHOWN" "DAC_OVERRIDE" "FOWNER" "FSETID" "KILL" "MKNOD" "NET_BIND_SERVICE" "SETFCAP" "SETGID" "SETPCAP" "SETUID" "SYS_CHROOT" }}
    {{- $volumes := list "configMap" "csi" "downwardAPI" "emptyDir" "ephemeral" "image" "persistentVolumeClaim" "projected" "secret" }}
    {{- $sysctls := list "kernel.shm_rmid_forced" }}
    {{- range list "ip_local_port_range" "ip_local_reserved_ports" "ip_unprivileged_port_start" "ping_group_range" "tcp_fin_timeout" "tcp_keepalive_intvl" "tcp_keepalive_probes" "tcp_keepalive_time" "tcp_rmem" "tcp_syncookies" "tcp_wmem" }}
    {{- $sysctls = append $sysctls (print "net.ipv4." .) }}
    {{- end }}
    {{- $hosts := list }}
    {{- range list "livenessProbe" "readinessProbe" "startupProbe" "lifecycle.?preStop" }}
    {{- $hosts = append $hosts (printf `it.?%s.?httpGet.?host.orValue("") == "" && it.?%s.?tcpSocket.?host.orValue("") == ""` . .) }}
    {{- end }}
    {{- range list
      (list "pods" "a pod may not set hostNetwork, hostPID or hostIPC"
        `it.?hostNetwork.orValue(false) != true && it.?hostPID.orValue(false) != true && it.?hostIPC.orValue(false) != true`)
      (list "contexts" "a container may not be privileged"
        `it.?privileged.orValue(false) != true && it.?windowsOptions.?hostProcess.orValue(false) != true`)
      (list "contexts" (print "a container may add only the capabilities " (join ", " $capabilities))
        (printf `%s.all(name, name in %s)` (include "nswatch.orNone" (dict "of" "it" "path" "capabilities.add")) (toJson $capabilities)))
      (list "pods" (print "a pod may not have a hostPath, or any volume but " (join ", " $volumes))
        (printf `%s.all(volume, volume.all(field, field in %s))` (include "nswatch.orNone" (dict "of" "it" "path" "volumes")) (toJson (append $volumes "name"))))
      (list "containers" "a container may not set a hostPort"
        (printf `%s.all(port, port.?hostPort.orValue(0) == 0)` (include "nswatch.orNone" (dict "of" "it" "path" "ports"))))
      (list "containers" "a probe or hook may not name a host" (join " && " $hosts))
      (list "containers" "a container may not have a postStart hook, during which it cannot be stopped"
        `it.?lifecycle.?postStart.orValue(null) == null`)
      (list "contexts" "a seccompProfile or appArmorProfile may not be Unconfined"
        `it.?seccompProfile.?type.orValue("") != "Unconfined" && it.?appArmorProfile.?type.orValue("") != "Unconfined"`)
      (list "contexts" "seLinuxOptions may name no user or role, and only a container's type"
        `it.?seLinuxOptions.?user.orValue("") == "" && it.?seLinuxOptions.?role.orValue("") == "" && it.?seLinuxOptions.?type.orValue("") in ["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"]`)
      (list "contexts" "procMount must be Default" `it.?procMount.orValue("Default") == "Default"`)
      (list "contexts" "a pod may set only safe sysctls"
        (printf `%s.all(sysctl, sysctl.name in %s)` (include "nswatch.orNone" (dict "of" "it" "path" "sysctls")) (toJson $sysctls)))
    }}
    - reason: Forbidden
      message: {{ index . 1 }}, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.{{ first . }}.all(it, {{ last . }})
    {{- end }}
    - reason: Forbidden
      message: an annotation may not lift AppArmor or choose a pod's network, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key,
        !["cni.projectcalico.org/", "k8s.v1.cni.cncf.io/", "v1.multus-cni.io/"].exists(start, key.startsWith(start)) &&
        (!key.startsWith("container.apparmor.security.beta.kubernetes.io/") || object.metadata.annotations[key].matches("^($|runtime/default$|localhost/)")))
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-pods" "root" .) }}
{{- end }}

{{- if and (include "nswatch.hasPolicies" .) $rules.images.registries }}
{{- $packages := list }}
{{- range $rules.images.registries }}
{{- $parts := splitn "/" 2 . }}
{{- if $parts._1 }}
{{- $packages = append $packages (printf "(^|/)%s/.*/" (regexQuoteMeta $parts._1)) }}
{{- else }}
{{- $packages = append $packages (printf "^%s[.]*(:[^/]*)?/.*/" (splitList ":" . | first | regexQuoteMeta)) }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-images
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [environments, functions, messagequeuetriggers, packages], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    {{- include "nswatch.podVariables" . | trim | nindent 4 }}
    - name: images
      expression: >-
        variables.containers.map(it, it.?image.orValue("")) +
        {{- range until 3 }}
        {{ include "nswatch.orNone" (dict "of" (printf "variables.pods[%d]" .) "path" "volumes") }}.map(it, it.?image.?reference.orValue("")) +
        {{- end }}
        [{{ range list "runtime" "builder" "deployment.?oci" "source.?oci" }}object.?spec.?{{ . }}.?image.orValue(""), {{ end }}]
  validations:
    - reason: Forbidden
      messageExpression: >-
        "in the registry of packages, a tenant may name only its own images, under " + {{ first $rules.images.registries | toJson }} + "/" + request.namespace + "/"
      expression: >-
        variables.images.all(image, !image.matches({{ print "(?is)" (join "|" $packages) | toJson }}) ||
        {{ toJson $rules.images.registries }}.exists(prefix, image.startsWith(prefix + "/" + request.namespace + "/")))
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-images" "root" .) }}
{{- end }}

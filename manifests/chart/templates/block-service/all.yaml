{{- $tenants := list }}
{{- $taken := dict }}
{{- /* `helm upgrade --reuse-values` brings no new defaults. */}}
{{- range $name, $given := (.Values.blockService).namespaces }}
{{- if or (kindIs "map" $given) $given }}
{{- $given = ternary $given dict (kindIs "map" $given) }}
{{- /* From the name alone, so that adding a namespace changes no other's. */}}
{{- $hash := sha256sum $name | trunc 7 | print "0x" | int64 }}
{{- $tenant := dict "name" $name "instance" (print "blocks-" $name) "directory" (print "/var/lib/muster-block-service/" $name) }}
{{- $_ := set $tenant "nodeSelector" ($given.nodeSelector | default dict) }}
{{- range $field, $default := dict "port" (add 20000 (mod $hash 10000)) "user" (add 1000000 $hash) }}
{{- $value := get $given $field | default $default | int64 }}
{{- with get $taken (print $field $value) }}
{{- fail (printf "%s and %s would share the block service's %s %d: set blockService.namespaces.%s.%s" . $name $field $value $name $field) }}
{{- end }}
{{- $_ := set $taken (print $field $value) $name }}
{{- $_ := set $tenant $field $value }}
{{- end }}
{{- $stored := lookup "v1" "Secret" "muster-block-service" $tenant.instance | dig "data" "key" "" | b64dec }}
{{- $_ := set $tenant "key" ($stored | default (randAlphaNum 48)) }}
{{- $tenants = append $tenants $tenant }}
{{- end }}
{{- end }}
{{- if $tenants }}
apiVersion: v1
kind: Namespace
{{ include "muster.clusterMetadata" "muster-block-service" }}
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "muster.clusterMetadata" "muster-block-services" }}
value: 1000000000
description: No executor can use a node that lacks its block service, so that goes first.
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.clusterMetadata" "launcher" }}
  namespace: muster-block-service
data:
  BlockService.java: {{ .Files.Get "BlockService.java" | toJson }}
{{- range $tenants }}
---
{{ include "muster.blocks.instance" (list $ .) }}
---
{{ include "muster.blocks.tenant" . }}
---
{{ include "muster.blocks.policy" . }}
{{- end }}
{{- end }}

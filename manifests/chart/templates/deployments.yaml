{{- $mounted := ne .Values.certificates.source "self-managed" }}
{{- range $component := list "scheduler" "webhook" }}
{{- $values := get $.Values $component }}
{{- $name := printf "muster-%s" $component }}
{{- $isWebhook := eq $component "webhook" }}
{{- /* An upgrade with --reuse-values may have none of these. */}}
{{- $onHost := and $isWebhook (not (empty $values.hostNetwork)) }}
{{- $port := $values.port | default 9443 }}
{{- $metricsPort := $isWebhook | ternary $values.metricsPort nil | default 9090 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "muster.metadata" (list $ $name) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    {{- /* On the host's network a further replica would need a further node. */}}
    rollingUpdate: {{ ternary "{maxUnavailable: 1, maxSurge: 0}" "{maxUnavailable: 0, maxSurge: 1}" $onHost }}
  selector:
    matchLabels:
      {{- include "muster.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" $component | nindent 8 }}
    spec:
      {{- include "muster.pod" (list $ $component $values) | nindent 6 }}
      {{- if $onHost }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" $component | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $component }}
          {{- include "muster.container" $ | nindent 10 }}
          args:
            - {{ $component }}
            - --namespace={{ $.Release.Namespace }}
            - --log-format={{ $.Values.logFormat }}
            {{- range $.Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- if $isWebhook }}
            - --listen=0.0.0.0:{{ $port }}
            - --metrics-addr=0.0.0.0:{{ $metricsPort }}
            - --shutdown-delay=5s
            {{- if $mounted }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          {{- if not $isWebhook }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $metricsPort }}}
            {{- if $isWebhook }}
            - {name: https, containerPort: {{ $port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
      {{- if and $isWebhook $mounted }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $.Values.certificates.secretName }}}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list $ $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "muster.selector" $component | nindent 6 }}
---
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list $ $name) }}
spec:
  selector:
    {{- include "muster.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
    {{- if $isWebhook }}
    - {name: https, port: 443, targetPort: https}
    {{- end }}
{{- end }}

{{- with .Values.certificates }}
{{- if eq .source "self-managed" }}
# The webhook fills this in. It is listed so that uninstalling removes the key.
apiVersion: v1
kind: Secret
{{ include "muster.metadata" (list $ "muster-webhook-certs") }}
{{- else if eq .source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "muster.metadata" (list $ "muster-webhook") }}
spec:
  secretName: {{ .secretName }}
  dnsNames: [muster-webhook.{{ $.Release.Namespace }}.svc]
  issuerRef: {{ .issuerRef | default (dict "name" "muster-ca") | toJson }}
{{- if not .issuerRef }}
---
# A CA that outlives the certificates it signs, so that renewing one leaves the bundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "muster.metadata" (list $ "muster-ca") }}
spec:
  isCA: true
  commonName: muster-ca
  secretName: muster-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: muster-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "muster.metadata" (list $ "muster-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "muster.metadata" (list $ "muster-ca") }}
spec:
  ca: {secretName: muster-ca}
{{- end }}
{{- end }}
{{- end }}

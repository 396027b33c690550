# Helm values: you keep the certificate in a Secret. Add --set-file certificates.caBundle=ca.crt.
certificates:
  source: provided
  secretName: muster-webhook-tls

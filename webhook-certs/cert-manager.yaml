# Helm values: cert-manager issues the webhook's certificate and publishes its CA.
certificates:
  source: cert-manager
  # Without an issuer of your own, the chart makes a CA for Muster alone.
  # issuerRef: {kind: ClusterIssuer, name: internal}

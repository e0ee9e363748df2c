apiVersion: v1
kind: Namespace
metadata:
  labels: {fission.io/managed: 'true', kubernetes.io/metadata.name: acme, nswatch.fission.io/plan: small, pod-security.kubernetes.io/enforce: baseline}
  name: acme
  uid: 4b20884f-5712-49e8-8781-edfd3714df99
spec:
  finalizers: [kubernetes]
status: {phase: Active}

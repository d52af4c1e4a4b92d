apiVersion: v1
kind: ServiceAccount
metadata:
  name: secret-copier
  labels:
    app.kubernetes.io/name: secret-copier

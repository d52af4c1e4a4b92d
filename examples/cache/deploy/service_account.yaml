apiVersion: v1
kind: ServiceAccount
metadata:
  name: cache
  labels:
    app.kubernetes.io/name: cache

apiVersion: v1
kind: ServiceAccount
metadata:
  name: buckets
  labels:
    app.kubernetes.io/name: buckets

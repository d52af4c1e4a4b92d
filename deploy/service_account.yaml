apiVersion: v1
kind: ServiceAccount
metadata:
  name: watchkeeper-examples
  labels:
    app.kubernetes.io/name: watchkeeper-examples

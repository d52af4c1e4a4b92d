apiVersion: v1
kind: ServiceAccount
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob

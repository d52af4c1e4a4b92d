# A resource's spec overrides these.
replicaCount: 1

image:
  # This build starts as a numeric user, so it runs both with and without a UID from the cluster.
  repository: nginxinc/nginx-unprivileged
  tag: 1.28-alpine

service:
  type: ClusterIP
  port: 80

page: |
  <h1>It works</h1>

resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 128Mi}

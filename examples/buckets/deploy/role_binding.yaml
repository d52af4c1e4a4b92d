apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: buckets
  labels:
    app.kubernetes.io/name: buckets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: buckets
subjects:
  - kind: ServiceAccount
    name: buckets

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secret-copier
  labels:
    app.kubernetes.io/name: secret-copier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: secret-copier
subjects:
  - kind: ServiceAccount
    name: secret-copier
    namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: secret-copier
  labels:
    app.kubernetes.io/name: secret-copier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: secret-copier
subjects:
  - kind: ServiceAccount
    name: secret-copier

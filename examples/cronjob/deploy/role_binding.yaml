apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cronjob
subjects:
  - kind: ServiceAccount
    name: cronjob
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cronjob
subjects:
  - kind: ServiceAccount
    name: cronjob
    namespace: default

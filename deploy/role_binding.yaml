apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: watchkeeper-examples
  labels:
    app.kubernetes.io/name: watchkeeper-examples
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: watchkeeper-examples
subjects:
  - kind: ServiceAccount
    name: watchkeeper-examples
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: watchkeeper-examples
  labels:
    app.kubernetes.io/name: watchkeeper-examples
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: watchkeeper-examples
subjects:
  - kind: ServiceAccount
    name: watchkeeper-examples
    namespace: default

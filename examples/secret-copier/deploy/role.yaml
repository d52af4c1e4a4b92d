apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secret-copier
  labels:
    app.kubernetes.io/name: secret-copier
rules:
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets/status]
    verbs: [get, update, patch]
  # END generated rules
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: secret-copier
  labels:
    app.kubernetes.io/name: secret-copier
rules:
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # END generated rules

apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: buckets
  labels:
    app.kubernetes.io/name: buckets
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [storage.example.com]
    resources: [buckets]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [storage.example.com]
    resources: [buckets/finalizers]
    verbs: [update]
  - apiGroups: [storage.example.com]
    resources: [buckets/status]
    verbs: [get, update, patch]
  # END generated rules

apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cache
  labels:
    app.kubernetes.io/name: cache
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # BEGIN rules that `operator rbac --write` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # END content rules
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [cache.example.com]
    resources: [caches]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [cache.example.com]
    resources: [caches/finalizers]
    verbs: [update]
  - apiGroups: [cache.example.com]
    resources: [caches/status]
    verbs: [get, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # END generated rules

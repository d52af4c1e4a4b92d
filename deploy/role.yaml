apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: watchkeeper-examples
  labels:
    app.kubernetes.io/name: watchkeeper-examples
rules:
  # For the objects of each Memcached, Gitea and Nginx.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  # With this, Healthy says why a pod is not up.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Gitea's finalizer looks for its Event before it records one.
  - apiGroups: [""]
    resources: [events]
    verbs: [get]
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [delete]
  - apiGroups: [apps.example.com]
    resources: [myapps]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [apps.example.com]
    resources: [myapps/finalizers]
    verbs: [update]
  - apiGroups: [apps.example.com]
    resources: [myapps/status]
    verbs: [get, update, patch]
  - apiGroups: [cache.example.com]
    resources: [memcacheds]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [cache.example.com]
    resources: [memcacheds/finalizers]
    verbs: [update]
  - apiGroups: [cache.example.com]
    resources: [memcacheds/status]
    verbs: [get, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [git.example.com]
    resources: [giteas]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [git.example.com]
    resources: [giteas/finalizers]
    verbs: [update]
  - apiGroups: [git.example.com]
    resources: [giteas/status]
    verbs: [get, update, patch]
  - apiGroups: [web.example.com]
    resources: [nginxes]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [web.example.com]
    resources: [nginxes/finalizers]
    verbs: [update]
  - apiGroups: [web.example.com]
    resources: [nginxes/status]
    verbs: [get, update, patch]
  # END generated rules
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: watchkeeper-examples
  labels:
    app.kubernetes.io/name: watchkeeper-examples
rules:
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [watchkeeper-examples-mutating-webhook-configuration]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [watchkeeper-examples-validating-webhook-configuration]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [myapps.apps.example.com]
    verbs: [get, list, watch, patch]
  # END generated rules

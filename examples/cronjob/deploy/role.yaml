apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cronjob-webhook-server-cert]
    verbs: [get, list, watch, update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [batch.example.com]
    resources: [cronjobs]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [batch.example.com]
    resources: [cronjobs/finalizers]
    verbs: [update]
  - apiGroups: [batch.example.com]
    resources: [cronjobs/status]
    verbs: [get, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # END generated rules
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob
rules:
  # BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [cronjob-mutating-webhook-configuration]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [cronjob-validating-webhook-configuration]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [cronjobs.batch.example.com]
    verbs: [get, list, watch, patch]
  # END generated rules

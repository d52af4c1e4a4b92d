- group: cache.example.com
  version: v1alpha1
  kind: Memcached
  role: memcached
  timeout: 5m

- group: git.example.com
  version: v1alpha1
  kind: Gitea
  playbook: playbooks/gitea/main.yml
  timeout: 10m
  finalizer:
    name: git.example.com/stop-in-order
    playbook: playbooks/gitea/finalize.yml

- group: web.example.com
  version: v1alpha1
  kind: Nginx
  chart: helm-charts/nginx
  timeout: 5m

- group: apps.example.com
  version: v1
  kind: Myapp
  handler: controllers.myapp:reconcile
  timeout: 1m
  webhooks:
    - type: mutating
      handler: controllers.myapp_webhooks:default
    - type: validating
      handler: controllers.myapp_webhooks:validate
    - type: conversion
      handler: controllers.myapp_webhooks:convert

- group: ""
  version: v1
  kind: Pod
  webhooks:
    - type: mutating
      playbook: playbooks/inject-credentials.yml
      operations: [CREATE]
      namespaceSelector:
        matchLabels: {example.com/inject-credentials: "true"}
      matchConditions:  # Other Pods never wait for the operator.
        - name: annotated
          expression: has(object.metadata.annotations) && 'example.com/credentials' in object.metadata.annotations

- group: ""
  version: v1
  kind: Namespace
  webhooks:
    - type: validating
      playbook: playbooks/protect-namespace.yml
      operations: [DELETE]
      objectSelector:
        matchLabels: {example.com/protected: "true"}

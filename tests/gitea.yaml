pods: simulated
steps:
  - apply: deploy/crds/git.example.com_v1alpha1_gitea_cr.yaml
  - expect: Gitea/example
    conditions: {Ready: true, Healthy: true}
  - expect: PersistentVolumeClaim/example-gitea
    has: {spec: {resources: {requests: {storage: 2Gi}}}}

  - edit: Gitea/example
    set: {spec: {rootURL: "https://git.example.com/"}}
  - expect: Gitea/example
    conditions: {Ready: true}
    has: {status: {url: "https://git.example.com/"}}

  # The finalizer stops the servers. The data and its password stay, owned by nobody.
  - delete: Gitea/example
  - expect: Gitea/example
    absent: true
  - expect: Deployment/example-gitea
    absent: true
  - expect: PersistentVolumeClaim/example-gitea
    has: {metadata: {ownerReferences: null, deletionTimestamp: null}}
  - expect: Secret/example-gitea
    has: {metadata: {ownerReferences: null}}

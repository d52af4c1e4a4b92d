steps:
  - apply:
      apiVersion: v1
      kind: Namespace
      metadata:
        name: guarded
        labels: {example.com/protected: "true", example.com/inject-credentials: "true"}
  - delete: Namespace/guarded
    refused: the Namespace guarded is protected

  - namespace: guarded
    apply:
      apiVersion: v1
      kind: Pod
      metadata:
        name: app
        annotations: {example.com/credentials: login}
      spec:
        containers: [{name: app, image: "example/app:1"}]
  - namespace: guarded
    expect: Pod/app
    has:
      spec:
        initContainers: [{name: fetch-credentials}]
        containers: [{name: app, volumeMounts: [{mountPath: /var/run/credentials}]}]

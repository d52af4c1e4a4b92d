steps:
  - apply: deploy/crds/apps.example.com_v1_myapp_cr.yaml
  - expect: Myapp/example-myapp
    conditions: {Ready: true}
  - expect: Deployment/example-myapp
    has: {spec: {replicas: 2}}

  # The resource's status follows its child's.
  - edit: Deployment/example-myapp
    set: {status: {replicas: 2, readyReplicas: 1}}
  - expect: Myapp/example-myapp
    has: {status: {readyReplicas: 1}}

  - edit: Myapp/example-myapp
    set: {spec: {image: "example/app:2"}}
  - expect: Deployment/example-myapp
    has: {spec: {template: {spec: {containers: [{name: app, image: "example/app:2"}]}}}}

  - edit: Myapp/example-myapp
    set: {spec: {replicas: -1}}
    refused: spec.replicas

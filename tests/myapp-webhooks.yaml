steps:
  - apply: deploy/crds/apps.example.com_v1_myapp_cr.yaml
  - expect: Myapp/example-myapp
    has: {spec: {environment: development}}

  - edit: Myapp/example-myapp
    set: {spec: {environment: production}}
    refused: spec.environment is immutable

  # Both versions show the same object.
  - edit: apps.example.com/v1alpha1/Myapp/example-myapp
    set: {spec: {size: 5}}
  - expect: apps.example.com/v1/Myapp/example-myapp
    has: {spec: {replicas: 5}}
  - expect: apps.example.com/v1alpha1/Myapp/example-myapp
    has: {spec: {container: {image: "nginxinc/nginx-unprivileged:1.29-alpine"}}}

steps:
  - apply: deploy/crds/web.example.com_v1alpha1_nginx_cr.yaml
  - expect: Nginx/example
    conditions: {Ready: true, Deployed: {status: true, reason: InstallSuccessful}}
  - expect: Deployment/nginx-example
    has: {spec: {replicas: 2}}

  - edit: Nginx/example
    set: {spec: {replicaCount: 3, page: Changed}}
  - expect: Nginx/example
    conditions: {Ready: true, Deployed: {status: true, reason: UpgradeSuccessful}}
  - expect: Deployment/nginx-example
    has: {spec: {replicas: 3}}
  - expect: ConfigMap/nginx-example
    has: {data: {index.html: Changed}}

  # A change by hand is undone.
  - edit: Service/nginx-example
    set: {spec: {selector: {app.kubernetes.io/instance: another}}}
  - expect: Service/nginx-example
    has: {spec: {selector: {app.kubernetes.io/instance: example}}}

  - delete: Nginx/example
  - expect: Deployment/nginx-example
    absent: true

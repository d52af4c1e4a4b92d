steps:
  - apply: deploy/crds/cache.example.com_v1alpha1_memcached_cr.yaml
  - expect: Memcached/example
    conditions: {Ready: true, Healthy: false}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 3}}
  - expect: Service/example-memcached
    has: {spec: {ports: [{port: 11211}]}}

  # No pod runs on the sandbox, so the scenario says when they are up.
  - edit: Deployment/example-memcached
    set: {status: {replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3}}
  - expect: Memcached/example
    conditions: {Healthy: true}

  - edit: Memcached/example
    set: {spec: {size: 4}}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 4}}

  # A change by hand is undone.
  - edit: Deployment/example-memcached
    set: {spec: {replicas: 1}}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 4}}

  - edit: Memcached/example
    set: {spec: {size: -1}}
    refused: spec.size

  - delete: Memcached/example
  - expect: Deployment/example-memcached
    absent: true

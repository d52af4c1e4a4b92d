pods:
  - {match: {image: "*:no-such-tag"}, state: ImagePullBackOff}
steps:
  - apply: deploy/crds/cache.example.com_v1alpha1_memcached_cr.yaml
  - expect: Memcached/example
    conditions: {Ready: true, Healthy: true}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 3}}
  - expect: Service/example-memcached
    has: {spec: {ports: [{port: 11211}]}}

  - edit: Memcached/example
    set: {spec: {size: 4}}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 4}}

  # A change by hand is undone.
  - edit: Deployment/example-memcached
    set: {spec: {replicas: 1}}
  - expect: Deployment/example-memcached
    has: {spec: {replicas: 4}}

  # A rollout that is stuck says why.
  - edit: Memcached/example
    set: {spec: {image: "memcached:no-such-tag"}}
  - expect: Memcached/example
    conditions: {Ready: true, Healthy: {status: false, message: ImagePullBackOff}}

  - edit: Memcached/example
    set: {spec: {size: -1}}
    refused: spec.size

  - delete: Memcached/example
  - expect: Deployment/example-memcached
    absent: true

# The spec and the account reach the server and the binding, and a password that is there is never replaced.
# The steps name a namespace because it is part of the endpoint.
pods: simulated
steps:
  - apply: {apiVersion: cache.example.com/v1, kind: Cache, metadata: {name: plain}}
    namespace: shop
  - expect: Cache/plain
    namespace: shop
    conditions: {Ready: true}
    has: {status: {version: "8.1", endpoint: "plain.shop.svc:6379", binding: {name: plain-binding}}}

  - edit: Secret/plain-account
    namespace: shop
    set: {stringData: {password: "chosen/by@somebody"}}
  - expect: Secret/plain-binding
    namespace: shop
    has:
      stringData: {password: "chosen/by@somebody", uri: "redis://app:chosen%2Fby%40somebody@plain.shop.svc:6379"}

  - edit: Cache/plain
    namespace: shop
    set: {spec: {memoryMiB: 512, eviction: noeviction}}
  - expect: Cache/plain
    namespace: shop
    conditions: {Ready: true}
  - expect: Deployment/plain
    namespace: shop
    has: {spec: {template: {spec: {containers: [{resources: {limits: {memory: 768Mi}}}]}}}}
  - expect: Secret/plain-config
    namespace: shop
    has:
      stringData:
        password: "chosen/by@somebody"
        valkey.conf: |-
          save ""
          maxmemory 512mb
          maxmemory-policy noeviction
          user default off
          user app on #b54678402e344720a795910b15815370e89738f440bdc7f8fede190d1d97fabc ~* &* +@all -@admin

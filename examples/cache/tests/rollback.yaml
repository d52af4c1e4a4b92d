# An upgrade that never comes up is rolled back while the old server goes on, and a corrected spec recovers.
pods:
  - {match: {image: "*:8.99"}, state: ImagePullBackOff}
steps:
  - apply: deploy/crds/cache.example.com_v1_cache_cr.yaml
  - expect: Cache/pages
    conditions: {Ready: true}

  - edit: Cache/pages
    set: {spec: {version: "8.99"}}
  - expect: Cache/pages
    conditions:
      Ready: {status: false, message: It was rolled back to revision 1}
      ReleaseFailed: {reason: UnhealthyRelease, message: ImagePullBackOff}
    has: {status: {version: "8.1", binding: {name: pages-binding}}}
    timeout: 3m  # The entry's waitTimeout must pass first.
  - expect: Deployment/pages
    has:
      spec: {template: {spec: {containers: [{image: "valkey/valkey:8.1"}]}}}
      status: {availableReplicas: 1}

  - edit: Cache/pages
    set: {spec: {version: "9.0"}}
  - expect: Cache/pages
    conditions: {Ready: true}
    has: {status: {version: "9.0"}}
  - expect: Pod/pages-*
    has: {spec: {containers: [{name: valkey, image: "valkey/valkey:9.0"}]}, status: {phase: Running}}

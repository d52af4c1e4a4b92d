# A server that comes up but fails the chart's test is rolled back too.
pods:
  - {match: {container: login, image: "*:7.2"}, state: Failed}
steps:
  - apply: deploy/crds/cache.example.com_v1_cache_cr.yaml
  - expect: Cache/pages
    conditions: {Ready: true}

  - edit: Cache/pages
    set: {spec: {version: "7.2"}}
  - expect: Cache/pages
    conditions: {Ready: {status: false, message: 'Step "server": Revision 2 of the release pages failed its tests'}}
    has: {status: {version: "8.1"}}
  - expect: Deployment/pages
    has: {spec: {template: {spec: {containers: [{image: "valkey/valkey:8.1"}]}}}}

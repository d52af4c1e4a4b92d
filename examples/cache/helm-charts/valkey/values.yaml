image:
  repository: valkey/valkey
  tag: "8.1"

auth:
  username: app
  password: ""  # It is required.

maxmemory: 256mb
maxmemoryPolicy: allkeys-lru

resources: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999  # This is the image's user `valkey`.
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: caches.cache.example.com
spec:
  group: cache.example.com
  names: {kind: Cache, listKind: CacheList, plural: caches, singular: cache}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: MiB, type: integer, jsonPath: .spec.memoryMiB}
        - {name: Endpoint, type: string, jsonPath: .status.endpoint}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                # The release and its Service are named after it.
                name: {type: string, maxLength: 53, pattern: '^[a-z][-a-z0-9]*$'}
            spec:
              type: object
              default: {}
              properties:
                version:
                  description: The version of Valkey, such as "8.1" or "8.1.3".
                  type: string
                  default: "8.1"
                  pattern: '^[0-9]+\.[0-9]+(\.[0-9]+)?$'
                memoryMiB:
                  description: How much data the cache holds. Its pod is given half as much again.
                  type: integer
                  default: 256
                  minimum: 64
                  maximum: 65536
                eviction:
                  description: Which keys make way when the cache is full. With noeviction, writes fail instead.
                  type: string
                  default: allkeys-lru
                  enum: [allkeys-lru, allkeys-lfu, volatile-ttl, noeviction]
            status:
              type: object
              default: {observedGeneration: -1}  # Flux would take a resource with no status for finished.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                endpoint:
                  description: The host and port for clients in the cluster.
                  type: string
                version:
                  description: The last version that came up and passed its test.
                  type: string
                binding:
                  description: The Secret that has all that a client needs to connect.
                  type: object
                  properties:
                    name: {type: string}

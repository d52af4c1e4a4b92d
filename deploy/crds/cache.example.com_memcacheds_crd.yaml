apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memcacheds.cache.example.com
spec:
  group: cache.example.com
  names: {kind: Memcached, plural: memcacheds, singular: memcached}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata:
              type: object
              properties:
                # Services are named after it.
                name: {type: string, maxLength: 53, pattern: '^[a-z][-a-z0-9]*$'}
            spec:
              type: object
              properties:
                size:
                  description: How many servers to run.
                  type: integer
                  minimum: 0
                  default: 1
                memoryMegabytes:
                  description: How much each server may store. By default 64.
                  type: integer
                  minimum: 2
                image:
                  description: The Memcached image.
                  type: string
                  minLength: 1
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true

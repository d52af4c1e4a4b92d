apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: myapps.apps.example.com
spec:
  group: apps.example.com
  names:
    kind: Myapp
    listKind: MyappList
    plural: myapps
    singular: myapp
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Wanted
          type: integer
          jsonPath: .spec.replicas
        - name: Pods
          type: integer
          jsonPath: .status.readyReplicas
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.readyReplicas
      schema:
        openAPIV3Schema:
          description: An application that runs as one Deployment.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                image:
                  description: The container image to run.
                  type: string
                  minLength: 1
                replicas:
                  description: How many pods to run.
                  type: integer
                  default: 1
                  minimum: 0
                environment:
                  description: Can't be changed. By default, by namespace.
                  type: string
              required:
                - image
            status:
              type: object
              properties:
                readyReplicas:
                  description: How many pods are ready.
                  type: integer
                  default: 0
                conditions:
                  description: The latest observations of the resource's state.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        format: int64
                    required:
                      - type
                      - status
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                observedGeneration:
                  description: The generation that the last run saw.
                  type: integer
                  format: int64
                watchkeeper:
                  description: The last runs, for `operator explain`.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
    - name: v1alpha1
      served: true
      storage: false
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: An application that runs as one Deployment.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                container:
                  type: object
                  properties:
                    image:
                      description: The container image to run.
                      type: string
                      minLength: 1
                  required:
                    - image
                size:
                  description: How many pods to run.
                  type: integer
                  default: 1
                  minimum: 0
                environment:
                  description: Can't be changed. By default, by namespace.
                  type: string
              required:
                - container
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  description: The latest observations of the resource's state.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        format: int64
                    required:
                      - type
                      - status
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                observedGeneration:
                  description: The generation that the last run saw.
                  type: integer
                  format: int64
                watchkeeper:
                  description: The last runs, for `operator explain`.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: watchkeeper-examples-webhook-service
          namespace: default
          path: /convert
      conversionReviewVersions:
        - v1
        - v1beta1

# `operator generate manifests` writes this from the models, and keeps your edits.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.example.com
spec:
  group: batch.example.com
  names:
    kind: CronJob
    listKind: CronJobList
    plural: cronjobs
    singular: cronjob
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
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
          description: Runs a Job at the times that a cron line gives.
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
                jobTemplate:
                  description: The `metadata` and `spec` of each Job.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                startingDeadlineSeconds:
                  description: How late a Job may start. With none, there is no limit.
                  type: integer
                  minimum: 0
                concurrencyPolicy:
                  description: Whether a new Job runs beside an active one, waits for it, or deletes it.
                  type: string
                  default: Allow
                  enum:
                    - Allow
                    - Forbid
                    - Replace
                suspend:
                  type: boolean
                  default: false
                successfulJobsHistoryLimit:
                  type: integer
                  default: 3
                  minimum: 0
                failedJobsHistoryLimit:
                  type: integer
                  default: 1
                  minimum: 0
                schedule:
                  type: string
              required:
                - jobTemplate
                - schedule
            status:
              type: object
              properties:
                active:
                  type: array
                  items:
                    type: string
                lastScheduleTime:
                  type: string
                  format: date-time
                dueTime:
                  description: The latest scheduled time, while its Job is held back.
                  type: string
                  format: date-time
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
                          - "True"
                          - "False"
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
    - name: v2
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
          description: Runs a Job at the times that its schedule's fields give.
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
                jobTemplate:
                  description: The `metadata` and `spec` of each Job.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                startingDeadlineSeconds:
                  description: How late a Job may start. With none, there is no limit.
                  type: integer
                  minimum: 0
                concurrencyPolicy:
                  description: Whether a new Job runs beside an active one, waits for it, or deletes it.
                  type: string
                  default: Allow
                  enum:
                    - Allow
                    - Forbid
                    - Replace
                suspend:
                  type: boolean
                  default: false
                successfulJobsHistoryLimit:
                  type: integer
                  default: 3
                  minimum: 0
                failedJobsHistoryLimit:
                  type: integer
                  default: 1
                  minimum: 0
                schedule:
                  type: object
                  properties:
                    second:
                      type: string
                      pattern: ^\S+$
                    minute:
                      type: string
                      default: '*'
                      pattern: ^\S+$
                    hour:
                      type: string
                      default: '*'
                      pattern: ^\S+$
                    dayOfMonth:
                      type: string
                      default: '*'
                      pattern: ^\S+$
                    month:
                      type: string
                      default: '*'
                      pattern: ^\S+$
                    dayOfWeek:
                      type: string
                      default: '*'
                      pattern: ^\S+$
              required:
                - jobTemplate
                - schedule
            status:
              type: object
              properties:
                active:
                  type: array
                  items:
                    type: string
                lastScheduleTime:
                  type: string
                  format: date-time
                dueTime:
                  description: The latest scheduled time, while its Job is held back.
                  type: string
                  format: date-time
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
                          - "True"
                          - "False"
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
          name: cronjob-webhook-service
          namespace: default
          path: /convert
      conversionReviewVersions:
        - v1
        - v1beta1

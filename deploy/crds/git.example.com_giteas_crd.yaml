apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: giteas.git.example.com
spec:
  group: git.example.com
  names: {kind: Gitea, plural: giteas, singular: gitea}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: URL, type: string, jsonPath: .status.url}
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
                name: {type: string, maxLength: 46, pattern: '^[a-z][-a-z0-9]*$'}
            spec:
              type: object
              properties:
                rootURL:
                  description: Where users reach Gitea. By default its Service's address.
                  type: string
                  pattern: '^https?://\S+$'
                disableRegistration:
                  description: Stops visitors from making accounts. The first account is the administrator.
                  type: boolean
                volumeSize:
                  description: The size of the volume for repositories and database. By default 1Gi.
                  type: string
                  pattern: '^[1-9][0-9]*[MGT]i$'
                storageClassName:
                  description: The volume's class, which cannot change later. By default the cluster's.
                  type: string
                image:
                  description: A rootless Gitea image.
                  type: string
                  minLength: 1
                postgresqlImage:
                  description: An Alpine PostgreSQL image. A new major version needs its data migrated.
                  type: string
                  minLength: 1
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true

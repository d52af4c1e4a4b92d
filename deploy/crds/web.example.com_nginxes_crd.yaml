apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nginxes.web.example.com
spec:
  group: web.example.com
  names: {kind: Nginx, plural: nginxes, singular: nginx}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .spec.replicaCount}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              description: Values for the chart; see helm-charts/nginx/values.yaml.
              type: object
              default: {}
              x-kubernetes-preserve-unknown-fields: true
              properties:
                replicaCount:
                  description: How many pods to run. By default 1.
                  type: integer
                  minimum: 0
                page:
                  description: The HTML to serve.
                  type: string
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true

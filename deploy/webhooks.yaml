# Written by `operator generate manifests` from watches.yaml. Edit that instead.
apiVersion: v1
kind: Service
metadata:
  name: watchkeeper-examples-webhook-service
  labels:
    app.kubernetes.io/name: watchkeeper-examples
    watchkeeper.dev/operator: watchkeeper-examples
spec:
  selector:
    app.kubernetes.io/name: watchkeeper-examples
    control-plane: controller-manager
  ports:
    - name: https
      port: 443
      targetPort: 9443
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: watchkeeper-examples-mutating-webhook-configuration
  labels:
    app.kubernetes.io/name: watchkeeper-examples
webhooks:
  - name: mmyapp-v1.watchkeeper.dev
    clientConfig:
      service:
        name: watchkeeper-examples-webhook-service
        namespace: default
        path: /mutate-apps-example-com-v1-myapp
    rules:
      - apiGroups: [apps.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [myapps]
    admissionReviewVersions:
      - v1
      - v1beta1
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - kube-system
  - name: mpod-v1.watchkeeper.dev
    clientConfig:
      service:
        name: watchkeeper-examples-webhook-service
        namespace: default
        path: /mutate--v1-pod
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    admissionReviewVersions:
      - v1
      - v1beta1
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    namespaceSelector:
      matchLabels:
        example.com/inject-credentials: 'true'
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - kube-system
    objectSelector:
      matchExpressions:
        - key: watchkeeper.dev/operator
          operator: NotIn
          values:
            - watchkeeper-examples
    matchConditions:
      - name: annotated
        expression: has(object.metadata.annotations) && 'example.com/credentials' in object.metadata.annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: watchkeeper-examples-validating-webhook-configuration
  labels:
    app.kubernetes.io/name: watchkeeper-examples
webhooks:
  - name: vmyapp-v1.watchkeeper.dev
    clientConfig:
      service:
        name: watchkeeper-examples-webhook-service
        namespace: default
        path: /validate-apps-example-com-v1-myapp
    rules:
      - apiGroups: [apps.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [myapps]
    admissionReviewVersions:
      - v1
      - v1beta1
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - kube-system
  - name: vnamespace-v1.watchkeeper.dev
    clientConfig:
      service:
        name: watchkeeper-examples-webhook-service
        namespace: default
        path: /validate--v1-namespace
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [namespaces]
    admissionReviewVersions:
      - v1
      - v1beta1
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - kube-system
    objectSelector:
      matchLabels:
        example.com/protected: 'true'

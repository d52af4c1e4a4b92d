# Written by `operator generate manifests` from watches.yaml. Edit that instead.
apiVersion: v1
kind: Service
metadata:
  name: cronjob-webhook-service
  labels:
    app.kubernetes.io/name: cronjob
    watchkeeper.dev/operator: cronjob
spec:
  selector:
    app.kubernetes.io/name: cronjob
    control-plane: controller-manager
  ports:
    - name: https
      port: 443
      targetPort: 9443
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: cronjob-mutating-webhook-configuration
  labels:
    app.kubernetes.io/name: cronjob
webhooks:
  - name: mcronjob-v1.watchkeeper.dev
    clientConfig:
      service:
        name: cronjob-webhook-service
        namespace: default
        path: /mutate-batch-example-com-v1-cronjob
    rules:
      - apiGroups: [batch.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs]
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: cronjob-validating-webhook-configuration
  labels:
    app.kubernetes.io/name: cronjob
webhooks:
  - name: vcronjob-v1.watchkeeper.dev
    clientConfig:
      service:
        name: cronjob-webhook-service
        namespace: default
        path: /validate-batch-example-com-v1-cronjob
    rules:
      - apiGroups: [batch.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs]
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

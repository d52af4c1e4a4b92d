apiVersion: apps/v1
kind: Deployment
metadata:
  name: cronjob
  labels:
    app.kubernetes.io/name: cronjob
    watchkeeper.dev/operator: cronjob
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cronjob
      control-plane: controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cronjob
        control-plane: controller-manager
        watchkeeper.dev/operator: cronjob
    spec:
      serviceAccountName: cronjob
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 40
      containers:
        - name: manager
          image: cronjob:latest
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --leader-election-id=cronjob
            - --health-probe-bind-address=:6789
            - --metrics-bind-address=:8443
            - --webhook-managed-certs=cronjob
          env:
            - name: WATCH_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: ANSIBLE_GATHERING
              value: explicit
          ports:
            - name: health
              containerPort: 6789
            - name: metrics
              containerPort: 8443
            - name: webhook-server
              containerPort: 9443
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            periodSeconds: 20
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              cpu: "1"
              memory: 768Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "valkey.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy:
    # The old server stays until the new one is ready, so one that never comes up costs no data.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "valkey.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "valkey.serverLabels" . | nindent 8 }}
      annotations:
        # Valkey reads its file only when it starts, so a change must replace the pod.
        checksum/config: {{ include "valkey.conf" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: valkey
          image: {{ include "valkey.image" . }}
          command: [valkey-server, /etc/valkey/valkey.conf]
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/valkey, readOnly: true}
      volumes:
        - name: config
          secret:
            secretName: {{ .Release.Name }}-config
            items:
              - {key: valkey.conf, path: valkey.conf}

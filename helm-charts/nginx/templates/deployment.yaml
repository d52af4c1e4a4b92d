apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nginx.name" . }}
  labels: {{- include "nginx.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "nginx.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nginx.labels" . | nindent 8 }}
      annotations:
        checksum/site: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nginx
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          command: [nginx, -c, /site/nginx.conf, -e, stderr, -g, "daemon off;"]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: site, mountPath: /site, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: site
          configMap:
            name: {{ include "nginx.name" . }}
        - name: tmp
          emptyDir: {}

apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "valkey.labels" . | nindent 4 }}
spec:
  selector: {{- include "valkey.serverLabels" . | nindent 4 }}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}

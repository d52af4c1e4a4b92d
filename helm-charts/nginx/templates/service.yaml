apiVersion: v1
kind: Service
metadata:
  name: {{ include "nginx.name" . }}
  labels: {{- include "nginx.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type | quote }}
  selector: {{- include "nginx.labels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http

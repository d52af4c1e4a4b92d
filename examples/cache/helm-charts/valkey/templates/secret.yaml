apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "valkey.labels" . | nindent 4 }}
data:
  valkey.conf: {{ include "valkey.conf" . | b64enc | quote }}
  password: {{ .Values.auth.password | b64enc | quote }}

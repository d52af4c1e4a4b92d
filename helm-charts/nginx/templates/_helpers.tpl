{{/* A Service's name starts with a letter and has no dots, unlike a release's. */}}
{{- define "nginx.name" -}}
nginx-{{ .Release.Name | replace "." "-" }}
{{- end }}

{{- define "nginx.labels" -}}
app.kubernetes.io/name: nginx
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

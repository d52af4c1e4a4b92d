{{- define "valkey.labels" -}}
app.kubernetes.io/name: valkey
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The test's pod has the other labels too, and must get none of the Service's traffic. */}}
{{- define "valkey.serverLabels" -}}
{{ include "valkey.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "valkey.image" -}}
{{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
{{- end }}

{{/* The password is given as a digest, so that none of its characters needs quoting. */}}
{{- define "valkey.conf" -}}
save ""
maxmemory {{ .Values.maxmemory }}
maxmemory-policy {{ .Values.maxmemoryPolicy }}
user default off
user {{ .Values.auth.username }} on #{{ required "set auth.password" .Values.auth.password | sha256sum }} ~* &* +@all -@admin
{{- end }}

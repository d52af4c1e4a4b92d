apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nginx.name" . }}
  labels: {{- include "nginx.labels" . | nindent 4 }}
data:
  index.html: {{ .Values.page | toString | toJson }}
  # Everything that nginx writes is under /tmp, so any UID will do and the root can be read-only.
  nginx.conf: |
    pid /tmp/nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/client_body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      server {
        listen 8080;
        root /site;
        location = / { try_files /index.html =404; }
        location / { return 404; }
      }
    }

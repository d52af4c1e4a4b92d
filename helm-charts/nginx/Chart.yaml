apiVersion: v2
name: nginx
description: Serves one page with nginx, as any user but root.
version: 0.1.0
appVersion: "1.28"

apiVersion: apps.example.com/v1
kind: Myapp
metadata:
  name: example-myapp
spec:
  image: nginxinc/nginx-unprivileged:1.29-alpine
  replicas: 2

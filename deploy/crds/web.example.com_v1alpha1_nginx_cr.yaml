apiVersion: web.example.com/v1alpha1
kind: Nginx
metadata:
  name: example
spec:
  replicaCount: 2
  page: <h1>Hello from a Helm operator</h1>

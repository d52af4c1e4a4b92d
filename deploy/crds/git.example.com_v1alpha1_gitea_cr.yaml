apiVersion: git.example.com/v1alpha1
kind: Gitea
metadata:
  name: example
spec:
  volumeSize: 2Gi

apiVersion: storage.example.com/v1
kind: Bucket
metadata:
  name: photos
spec:
  versioning: true

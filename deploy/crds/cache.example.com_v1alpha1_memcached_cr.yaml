apiVersion: cache.example.com/v1alpha1
kind: Memcached
metadata:
  name: example
spec:
  size: 3

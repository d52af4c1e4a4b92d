apiVersion: cache.example.com/v1
kind: Cache
metadata:
  name: pages
spec:
  version: "8.1"
  memoryMiB: 128
  eviction: allkeys-lfu

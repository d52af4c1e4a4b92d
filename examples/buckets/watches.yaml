- group: storage.example.com
  version: v1
  kind: Bucket
  handler: controllers.bucket:reconcile
  timeout: 1m

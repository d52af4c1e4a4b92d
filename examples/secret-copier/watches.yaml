- group: ""
  version: v1
  kind: Secret
  handler: controllers.copier:reconcile
  selector:
    matchExpressions:
      - {key: copier.example.com/offer, operator: Exists}
  finalizeOnDeselect: true
  manageStatus: false
  timeout: 5m

- group: batch.example.com
  version: v1
  kind: CronJob
  handler: controllers.cronjob:reconcile
  schedule: "{{ spec.schedule }}"
  controllerReference: true
  timeout: 1m
  webhooks:
    - {type: mutating, handler: "controllers.webhooks:default"}
    - {type: validating, handler: "controllers.webhooks:validate"}
    - {type: conversion, handler: "controllers.webhooks:convert"}

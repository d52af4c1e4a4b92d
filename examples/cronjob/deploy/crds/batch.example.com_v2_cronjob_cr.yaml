apiVersion: batch.example.com/v2
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: {minute: "0", hour: "3"}
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - {name: report, image: "busybox:1.37", command: [date]}

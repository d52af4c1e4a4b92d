# Made in the namespace `default`, it is copied to those labelled default.copier.example.com/registry=true.
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  labels:
    copier.example.com/offer: registry
stringData:
  password: not-a-real-password

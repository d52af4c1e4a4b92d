# What test_simulated_node.py runs on both nodes. IMAGE has a shell, and MISSING is in no registry.
kind: Deployment
apiVersion: apps/v1
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: scratch, emptyDir: {}}]
      initContainers:
        - {name: prepare, image: IMAGE, command: ["true"]}
        - {name: sidecar, image: IMAGE, command: [sleep, infinity], restartPolicy: Always}
      containers:
        - name: main
          image: IMAGE
          command: [sleep, infinity]
          ports: [{name: http, containerPort: 8080}]
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
        - {name: helper, image: IMAGE, command: [sleep, infinity]}
---
kind: Service
apiVersion: v1
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
---
kind: StatefulSet
apiVersion: apps/v1
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: IMAGE, command: [sleep, infinity]}]}
---
kind: DaemonSet
apiVersion: apps/v1
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {hostNetwork: true, containers: [{name: main, image: IMAGE, command: [sleep, infinity]}]}
---
kind: Job
apiVersion: batch/v1
metadata: {name: done}
spec:
  completions: 2
  template:
    metadata: {labels: {app: done}}
    spec:
      restartPolicy: OnFailure
      initContainers: [{name: prepare, image: IMAGE, command: ["true"]}]
      containers: [{name: main, image: IMAGE, command: ["true"]}]
---
kind: Job
apiVersion: batch/v1
metadata: {name: failing}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {app: failing}}
    spec: {restartPolicy: Never, containers: [{name: main, image: IMAGE, command: ["false"]}]}
---
kind: Pod
apiVersion: v1
metadata: {name: crashing, labels: {app: crashing}}
spec:
  containers:
    - {name: main, image: IMAGE, command: ["false"]}
    - {name: helper, image: IMAGE, command: [sleep, infinity]}
---
kind: Pod
apiVersion: v1
metadata: {name: crashing-init, labels: {app: crashing-init}}
spec:
  initContainers:
    - {name: broken, image: IMAGE, command: ["false"]}
    - {name: later, image: IMAGE, command: ["true"]}
  containers: [{name: main, image: IMAGE, command: [sleep, infinity]}]
---
kind: Pod
apiVersion: v1
metadata: {name: no-image, labels: {app: no-image}}
spec: {containers: [{name: main, image: MISSING}]}
---
kind: Pod
apiVersion: v1
metadata: {name: no-volume, labels: {app: no-volume}}
spec:
  volumes: [{name: settings, configMap: {name: absent}}]
  containers: [{name: main, image: IMAGE, volumeMounts: [{name: settings, mountPath: /settings}]}]
---
kind: Secret
apiVersion: v1
metadata: {name: login}
stringData: {user: ada}
---
kind: Pod
apiVersion: v1
metadata: {name: no-item, labels: {app: no-item}}
spec:
  volumes: [{name: login, secret: {secretName: login, items: [{key: password, path: password}]}}]
  initContainers: [{name: prepare, image: IMAGE, command: ["true"]}]
  containers: [{name: main, image: IMAGE, volumeMounts: [{name: login, mountPath: /login}]}]
---
kind: Pod
apiVersion: v1
metadata: {name: no-variable, labels: {app: no-variable}}
spec:
  volumes: [{name: unused, secret: {secretName: absent}}]
  containers:
    - {name: whole, image: IMAGE, envFrom: [{secretRef: {name: absent}}]}
    - name: key
      image: IMAGE
      env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
    - name: optional
      image: IMAGE
      command: [sleep, infinity]
      envFrom: [{configMapRef: {name: absent, optional: true}}]
---
kind: Pod
apiVersion: v1
metadata: {name: gated, labels: {app: gated}}
spec:
  readinessGates: [{conditionType: example.com/open}]
  containers: [{name: main, image: IMAGE, command: [sleep, infinity]}]

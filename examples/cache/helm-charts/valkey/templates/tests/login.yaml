apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  labels: {{- include "valkey.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    # A pod that has failed stays until the next test, so that its log can be read.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  containers:
    - name: login
      image: {{ include "valkey.image" . }}
      command:
        - sh
        - -c
        # The Service may take a moment to reach the new server. Without -e, an error would exit with 0.
        - |
          for attempt in 1 2 3 4 5; do
            valkey-cli -e -h "$HOST" --user "$USERNAME" ping && exit 0
            sleep 2
          done
          exit 1
      env:
        - {name: HOST, value: {{ .Release.Name | quote }}}
        - {name: USERNAME, value: {{ .Values.auth.username | quote }}}
        - name: REDISCLI_AUTH
          valueFrom:
            secretKeyRef: {name: {{ .Release.Name }}-config, key: password}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}

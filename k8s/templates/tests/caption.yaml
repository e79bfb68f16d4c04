apiVersion: v1
kind: Pod
metadata:
  name: {{ include "manycap.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Another component, or the Service would send requests to this pod. */}}
    {{- set (include "manycap.labels" . | fromYaml) "app.kubernetes.io/component" "test" | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "manycap.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "manycap.container" . | nindent 6 }}
      command: [python, -c, {{ .Files.Get "files/smoke.py" | quote }}]
      args: ["http://{{ include "manycap.name" . }}:{{ .Values.service.port }}"]
      env: {{- include "manycap.apiKey" . | nindent 8 }}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {cpu: 500m, memory: 128Mi}

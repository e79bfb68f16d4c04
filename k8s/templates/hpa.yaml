{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if not (or .cpuPercent .queueMilliseconds) }}
{{- fail "Autoscaling needs a target. Set autoscaling.cpuPercent or autoscaling.queueMilliseconds." }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "manycap.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "manycap.name" $ }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- with .cpuPercent }}
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ . }}
    {{- end }}
    {{- with .queueMilliseconds }}
    - type: Pods
      pods:
        metric:
          name: manycap_queue_seconds
        target:
          type: AverageValue
          averageValue: {{ int . }}m
    {{- end }}
  behavior:
    # Just past capacity the wait grows many times over, which would ask for every replica at once.
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 60}
{{- end }}
{{- end }}

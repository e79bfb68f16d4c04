{{- if .Values.prometheusRule.enabled }}
{{- /* A ServiceMonitor names the job after the Service. Each release alerts on its own pods only. */}}
{{- $scope := printf "job=%q, namespace=%q" (include "manycap.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "manycap.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | replace "job=\"manycap\"" $scope | nindent 2 }}
{{- end }}

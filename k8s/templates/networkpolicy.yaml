{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "manycap.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "manycap.selector" . | nindent 6 }}
  # No egress rule follows: the weights are in the image, and the server calls nobody.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
      from:
        - podSelector: {}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

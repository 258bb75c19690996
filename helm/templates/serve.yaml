{{- $serve := dict "root" . "name" "serve" "values" .Values.serve "args" (list "serve") "registry" "read" "metrics" true }}
{{- $_ := set $serve "strategy" (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0)) }}
{{- if not .Values.keda.enabled }}{{ $_ := set $serve "replicas" .Values.serve.replicas }}{{ end }}
{{- include "broker.deployment" $serve }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "broker.metadata" (list . "serve") | nindent 2 }}
spec:
  {{- /* Pods that are tied to one node can only leave it together: any other budget would block its drain for good. */}}
  maxUnavailable: {{ if include "broker.oneNode" . }}100%{{ else }}{{ .Values.serve.maxUnavailable }}{{ end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "broker.component" (list . "serve") | nindent 6 }}

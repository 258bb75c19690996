{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $ports := list }}
{{- range splitList "," $.Values.kafka.bootstrap }}
{{- $ports = append $ports (regexFind ":[0-9]+$" (trim .) | trimPrefix ":" | default "9092") }}
{{- end }}
{{- if $.Values.registry.url }}
{{- $endpoint := urlParse $.Values.registry.endpoint }}
{{- $ports = append $ports (regexFind ":[0-9]+$" $endpoint.host | trimPrefix ":" | default (ternary "80" "443" (eq $endpoint.scheme "http"))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "broker.metadata" (list $ "pods") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "broker.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
  {{- if or .metricsFrom .viewerFrom }}
  ingress:
    {{- range $port, $peers := dict (include "broker.metricsPort" $) .metricsFrom (include "broker.viewerPort" $) .viewerFrom }}
    {{- if $peers }}
    - from: {{- toYaml $peers | nindent 8 }}
      ports: [{port: {{ $port }}}]
    {{- end }}
    {{- end }}
  {{- end }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        {{- range prepend $ports "53" | uniq }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
    {{- with .extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}

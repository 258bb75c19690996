{{- if .Values.watch.enabled }}
{{- include "broker.deployment" (dict "root" . "name" "watch" "values" .Values.watch "args" (list "watch") "registry" "read" "metrics" true "replicas" 1) }}
{{- end }}

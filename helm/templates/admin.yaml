{{- if .Values.admin.enabled }}
{{- include "broker.deployment" (dict "root" . "name" "admin" "values" .Values.admin "command" (list "sleep") "args" (list "infinity") "registry" "write" "replicas" 1 "grace" 1) }}
{{- end }}

{{- if .Values.topics.enabled }}
{{- include "broker.job" (dict "root" . "name" "topics" "values" .Values.topics "args" (list "topics" "create")) }}
{{- end }}

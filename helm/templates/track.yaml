{{- if .Values.track.enabled }}
{{- $args := list "track" (printf "--index=%s/index.sqlite" (ternary "/state" "/tmp" (not (empty .Values.track.storage.size)))) }}
{{- include "broker.deployment" (dict "root" . "name" "track" "values" .Values.track "args" $args "registry" "read" "metrics" true "replicas" 1) }}
{{- end }}

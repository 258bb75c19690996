{{- if .Values.viewer.enabled }}
{{- $port := include "broker.viewerPort" . }}
{{- /* Every address, because `kubectl port-forward` arrives on loopback. */}}
{{- $args := list "view" "--host=0.0.0.0" (print "--port=" $port) }}
{{- range list "" ".%s" ".%s.svc" ".%s.svc.cluster.local" }}
{{- $args = append $args (printf "--allowed-host=%s-viewer%s" (include "broker.name" $) (replace "%s" $.Release.Namespace .)) }}
{{- end }}
{{- if .Values.viewer.storage.size }}{{ $args = append $args "--marks=/state/marks.sqlite" }}{{ end }}
{{- include "broker.deployment" (dict "root" . "name" "viewer" "values" .Values.viewer "args" $args "port" $port "replicas" 1) }}
{{- end }}

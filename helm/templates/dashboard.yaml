{{- if .Values.dashboard.enabled }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $dashboard := include "broker.scoped" (list . (.Files.Get "monitoring/dashboard.json") "\\\"") | fromJson }}
{{- $_ := set $dashboard "title" (printf "%s (%s)" $dashboard.title $release) }}
{{- $_ := set $dashboard "uid" (printf "%s-%s" $dashboard.uid (sha256sum $release | trunc 8)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "broker.metadata" (list . "dashboard") | nindent 2 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{ $dashboard.uid }}.json: {{ toJson $dashboard | quote }}
{{- end }}

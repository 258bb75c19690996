{{/* Short enough for the longest suffix, within the 63 characters of a label. */}}
{{- define "broker.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "broker.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "broker.component" -}}
{{ include "broker.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component). Further labels may follow it. */}}
{{- define "broker.metadata" -}}
{{- $root := first . -}}
name: {{ include "broker.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "broker.component" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* Not empty when the registry is a volume that only one node can mount. */}}
{{- define "broker.oneNode" -}}
{{- if and (not .Values.registry.url) (eq .Values.registry.accessMode "ReadWriteOnce") }}true{{ end -}}
{{- end }}

{{/* Narrows the job selectors in a text to this release. Takes (list $ text quote); JSON escapes its quotes. */}}
{{- define "broker.scoped" -}}
{{- $root := first . -}}
{{- $quote := last . -}}
{{- $pattern := printf "job(=~?)%snovelty-broker-" (regexQuoteMeta $quote) -}}
{{- $scope := printf "namespace=%[1]s%[2]s%[1]s,job${1}%[1]s%[3]s-" $quote $root.Release.Namespace (include "broker.name" $root) -}}
{{- regexReplaceAll $pattern (index . 1) $scope -}}
{{- end }}

{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $group := include "broker.scoped" (list $ ($.Files.Get "monitoring/rules.yaml") "\"") | fromYaml | dig "groups" list | first }}
{{- $names := list }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $names = append $names $rule.alert }}
{{- $unwatched := and (hasPrefix "NoveltyBrokerWatch" $rule.alert) (not $.Values.watch.enabled) }}
{{- $untracked := and (hasPrefix "NoveltyBrokerTrack" $rule.alert) (not $.Values.track.enabled) }}
{{- if not (or $unwatched $untracked (has $rule.alert $.Values.prometheusRule.disabled)) }}
{{- with $.Values.prometheusRule.runbookUrl }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- $rules = append $rules (mergeOverwrite $rule (dig $rule.alert dict $.Values.prometheusRule.overrides)) }}
{{- end }}
{{- end }}
{{- range concat .disabled (keys .overrides) }}
{{- if not (has . $names) }}{{ fail (printf "there is no alert %s: choose from %s" . (join ", " $names)) }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "broker.metadata" (list $ "rules") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups: {{- set $group "rules" $rules | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}

{{/* What the containers of a pod share. Takes the dict of "broker.pod". */}}
{{- define "broker.container" -}}
{{- $all := .root.Values -}}
{{- $secret := .values.kafkaSecret | default $all.kafka.existingSecret -}}
{{- $options := dict "bootstrap" $all.kafka.bootstrap "topic-prefix" $all.kafka.topicPrefix -}}
{{- $topics := list -}}
{{- range $role, $name := $all.kafka.topics }}{{ $topics = append $topics (printf "%s=%s" $role $name) }}{{ end -}}
{{- $_ := set $options "topic" (join " " $topics) -}}
{{- range $setting, $value := $all.kafka.settings -}}
{{- if and (regexMatch `password|passphrase|secret|key\.pem|oauthbearer\.config` $setting) (not (hasSuffix ".file" $setting)) -}}
{{- fail (printf "%s is a secret: put it in kafka.existingSecret, and name its key in kafka.secretKeys" $setting) -}}
{{- end -}}
{{- $_ := set $options (print "kafka." $setting) $value -}}
{{- end -}}
{{- if $secret -}}
{{- /* Files, unlike variables, follow a Secret that is rotated. */ -}}
{{- range $setting, $key := $all.kafka.secretKeys -}}
{{- if $key }}{{ $_ := set $options (printf "kafka.%s.file" $setting) (print "/etc/kafka/" $key) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- if .registry }}{{ $_ := set $options "registry" ($all.registry.url | default "/models") }}{{ end -}}
{{- if eq (toString .registry) "write" }}{{ $_ := set $options "shards" "/tmp/shards" }}{{ end -}}
{{- if .metrics }}{{ $_ := set $options "metrics-port" (include "broker.metricsPort" .) }}{{ end -}}
image: {{ printf "%s:%s" $all.image.repository ($all.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $all.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .values.resources | nindent 2 }}
env:
  {{- range $option, $value := $options }}
  {{- with include "broker.text" $value }}
  - name: NOVELTY_BROKER_{{ regexReplaceAll "[.-]" $option "_" | upper }}
    value: {{ quote . }}
  {{- end }}
  {{- end }}
  {{- if .metrics }}
  - name: NOVELTY_BROKER_METRICS_HOST
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- end }}
  # BLAS would start a thread for each core of the node, whatever the pod's limit.
  - name: OMP_NUM_THREADS
    valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}
  {{- if and .registry $all.registry.endpoint }}
  - name: AWS_ENDPOINT_URL
    value: {{ quote $all.registry.endpoint }}
  {{- end }}
  {{- with $all.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- if and .registry $all.registry.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote $all.registry.existingSecret }}}
{{- end }}
volumeMounts:
  - {name: scratch, mountPath: /tmp}
  {{- if and .registry (not $all.registry.url) }}
  - {name: registry, mountPath: /models, readOnly: {{ eq .registry "read" }}}
  {{- end }}
  {{- if dig "storage" "size" "" .values }}
  - {name: state, mountPath: /state}
  {{- end }}
  {{- if $secret }}
  - {name: kafka, mountPath: /etc/kafka, readOnly: true}
  {{- end }}
  {{- with $all.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

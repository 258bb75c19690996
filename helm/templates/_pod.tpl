{{/* A value as text. Helm would write a million as 1e+06, and Kubernetes expands $(NAME) unless the $ is doubled. */}}
{{- define "broker.text" -}}
{{- ternary (toString .) (toJson .) (kindIs "string" .) | replace "$" "$$" -}}
{{- end }}

{{/*
The pod template of every workload. Takes a dict of:
  root, name, values  the chart, the component, and its section of the values
  args, command       what to run; values.options follow args
  registry            "read" or "write", if it uses the registry
  metrics, port       true to serve metrics and health, or else another port that answers /healthz
  restartPolicy, grace
*/}}
{{- define "broker.pod" -}}
{{- $all := .root.Values -}}
{{- $onVolume := and .registry (not $all.registry.url) -}}
metadata:
  labels:
    {{- include "broker.component" (list .root .name) | nindent 4 }}
    {{- if $onVolume }}
    novelty-broker/registry: volume
    {{- end }}
  {{- with $all.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "broker.name" .root }}-pods
  automountServiceAccountToken: false
  # Service links would set NOVELTY_BROKER_* variables, which the command reads as options.
  enableServiceLinks: false
  restartPolicy: {{ .restartPolicy | default "Always" }}
  # A stop takes up to 20 s when Kafka is down.
  terminationGracePeriodSeconds: {{ .grace | default 30 }}
  securityContext:
    {{- merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) $all.podSecurityContext | toYaml | nindent 4 }}
  {{- with $all.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $all.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $all.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if and $onVolume (include "broker.oneNode" .root) }}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "broker.selector" .root | nindent 14 }}
              novelty-broker/registry: volume
  {{- else if eq .name "serve" }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "broker.component" (list .root .name) | nindent 10 }}
  {{- end }}
  {{- if and .metrics $all.firstModel.enabled }}
  initContainers:
    - name: wait-for-model
      command: [python, -m, broker.image.first_model, wait]
      {{- include "broker.container" . | nindent 6 }}
  {{- end }}
  containers:
    - name: {{ .name }}
      {{- with .command }}
      command: {{ toJson . }}
      {{- end }}
      args:
        {{- range .args }}
        - {{ quote . }}
        {{- end }}
        {{- range $option, $values := .values.options }}
        {{- range $value := ternary $values (list $values) (kindIs "slice" $values) }}
        {{- if or (kindIs "bool" $value) (kindIs "invalid" $value) }}
        {{- if $value }}
        - --{{ $option }}
        {{- end }}
        {{- else }}
        - {{ printf "--%s=%s" $option (include "broker.text" $value) | quote }}
        {{- end }}
        {{- end }}
        {{- end }}
      {{- include "broker.container" . | nindent 6 }}
      {{- if or .metrics .port }}
      ports:
        - {name: http, containerPort: {{ .port | default (include "broker.metricsPort" .) }}}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: {{ if .metrics }}/readyz{{ else }}/healthz{{ end }}, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
  volumes:
    - name: scratch
      emptyDir: {sizeLimit: {{ .values.scratch }}}
    {{- if $onVolume }}
    - name: registry
      persistentVolumeClaim:
        claimName: {{ $all.registry.existingClaim | default (printf "%s-registry" (include "broker.name" .root)) | quote }}
    {{- end }}
    {{- if dig "storage" "size" "" .values }}
    - name: state
      persistentVolumeClaim: {claimName: {{ include "broker.name" .root }}-{{ .name }}}
    {{- end }}
    {{- with .values.kafkaSecret | default $all.kafka.existingSecret }}
    - name: kafka
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- with $all.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "broker.metricsPort" }}9464{{ end }}
{{- define "broker.viewerPort" }}8765{{ end }}

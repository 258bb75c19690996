{{/* Each of these takes the dict of "broker.pod". */}}

{{/* Also takes `replicas`, which is left out for KEDA to set, and `strategy`. */}}
{{- define "broker.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "broker.metadata" (list .root .name) | nindent 2 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy: {{ .strategy | default (dict "type" "Recreate") | toJson }}
  selector:
    matchLabels: {{- include "broker.component" (list .root .name) | nindent 6 }}
  template: {{- include "broker.pod" . | nindent 4 }}
{{- if dig "storage" "size" "" .values }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "broker.metadata" (list .root .name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .values.storage.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .values.storage.size }}}
{{- end }}
{{- if or .metrics .port }}
---
apiVersion: v1
kind: Service
metadata: {{- include "broker.metadata" (list .root .name) | nindent 2 }}
spec:
  {{- if .metrics }}
  clusterIP: None
  {{- end }}
  selector: {{- include "broker.component" (list .root .name) | nindent 4 }}
  ports:
    - name: {{ if .metrics }}metrics{{ else }}http{{ end }}
      port: {{ .port | default (include "broker.metricsPort" .) }}
      targetPort: http
{{- end }}
{{- end }}

{{/*
A Job that does no harm when repeated. It is no hook, because `--wait` holds hooks back until the pods that need them
are ready. A Job's pod cannot be changed, so its name holds the pod's checksum.
*/}}
{{- define "broker.job" -}}
{{- $pod := include "broker.pod" (set . "restartPolicy" "OnFailure") -}}
{{- $metadata := include "broker.metadata" (list .root .name) | fromYaml -}}
apiVersion: batch/v1
kind: Job
metadata: {{- set $metadata "name" (printf "%s-%s" $metadata.name (sha256sum $pod | trunc 8)) | toYaml | nindent 2 }}
spec:
  # Hours of tries, in case Kafka or the bucket comes later.
  backoffLimit: 50
  template: {{- $pod | nindent 4 }}
{{- end }}

{{- with .Values.registry }}
{{- if and .url .existingClaim }}{{ fail "set registry.url or registry.existingClaim, not both" }}{{ end }}
{{- if not (or .url .existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "broker.metadata" (list $ "registry") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size }}}
{{- end }}
{{- end }}

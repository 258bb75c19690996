{{- if .Values.retrain.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "broker.metadata" (list . "retrain") | nindent 2 }}
spec:
  schedule: {{ quote .Values.retrain.schedule }}
  timeZone: {{ quote .Values.retrain.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The usual failure is a night with too few spectra, which another try will not mend.
      backoffLimit: 1
      # A run that hangs would forbid all later ones.
      activeDeadlineSeconds: 21600
      template: {{- include "broker.pod" (dict "root" . "name" "retrain" "values" .Values.retrain "args" (list "train") "registry" "write" "restartPolicy" "Never") | nindent 8 }}
{{- end }}

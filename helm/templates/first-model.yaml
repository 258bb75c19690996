{{- if .Values.firstModel.enabled }}
{{- $command := list "python" "-m" "broker.image.first_model" }}
{{- $args := list "train" (toJson .Values.firstModel.spectra) }}
{{- include "broker.job" (dict "root" . "name" "first-model" "values" .Values.firstModel "command" $command "args" $args "registry" "write") }}
{{- end }}

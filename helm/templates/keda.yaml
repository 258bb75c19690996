{{- with .Values.keda }}
{{- if .enabled }}
{{- $kafka := $.Values.kafka }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}{{ fail "keda.minReplicas is above keda.maxReplicas" }}{{ end }}
{{- if and (or $kafka.existingSecret $.Values.serve.kafkaSecret) (not .triggerAuthentication) }}
{{- fail "KEDA reads the lag from Kafka itself, so it needs credentials too: set keda.triggerAuthentication" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "broker.metadata" (list $ "serve") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "broker.name" $ }}-serve
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ nospace $kafka.bootstrap | quote }}
        topic: {{ $kafka.topics.spectra | default (print $kafka.topicPrefix "spectra") | quote }}
        consumerGroup: {{ get $.Values.serve.options "serve-group" | default (print $kafka.topicPrefix "novelty-broker-serve") | quote }}
        lagThreshold: {{ toJson .lagThreshold | quote }}
        offsetResetPolicy: earliest
      {{- with .triggerAuthentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}

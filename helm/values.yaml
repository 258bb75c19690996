# docs/deployment.md is the guide. values.schema.json refuses a misspelt key.

image:
  # No image is published: build the Dockerfile, and push it where your cluster can pull it.
  repository: novelty-broker
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

kafka:
  bootstrap: kafka:9092
  topicPrefix: ""
  topics: {}  # Other names for single topics, such as {spectra: desi.coadds}.
  settings: {}  # librdkafka settings that are no secret, such as {security.protocol: SASL_SSL}.
  existingSecret: ""
  # The key of that Secret for each setting. Set an entry to null to drop it.
  secretKeys:
    sasl.username: username
    sasl.password: password

registry:
  # Either a bucket,
  url: ""  # s3://bucket/models
  endpoint: ""  # For a store other than AWS.
  existingSecret: ""  # Holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  # or a volume. Without existingClaim the chart makes a claim, which outlives the release.
  existingClaim: ""
  accessMode: ReadWriteOnce  # Keeps the pods on one node. ReadWriteMany lets them spread.
  storageClass: ""
  size: 10Gi

# Each workload below has:
#   options      any option of its command, without the dashes. A list repeats it, and true is a bare flag.
#   kafkaSecret  a Secret in place of kafka.existingSecret, to give each role its least ACLs.
#   scratch      the size limit of /tmp, the only place besides the volumes that is written to.

serve:
  replicas: 2
  maxUnavailable: 1  # The disruption budget.
  options: {}  # Such as {alert-rate: 0.005}, {model-version: v3} or {familiar-only: true}.
  kafkaSecret: ""
  scratch: 256Mi
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

watch:
  enabled: true
  options: {}
  kafkaSecret: ""
  scratch: 256Mi
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}

track:
  enabled: true
  options: {}
  kafkaSecret: ""
  # The index takes about 2.2 kB for each spectrum. Without storage it is in /tmp, and each new pod rebuilds it.
  scratch: 20Gi
  storage:
    size: ""  # Such as 60Gi, for 25 million spectra.
    storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}

viewer:
  enabled: false
  options:
    since: 7d  # Add allowed-host: [NAME] for the name of a proxy in front of it.
  kafkaSecret: ""
  scratch: 4Gi
  storage:
    size: ""  # Such as 1Gi. Marks last no longer than the pod without it.
    storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

# A Job that creates the topics that are missing.
topics:
  enabled: true
  options: {}  # Such as {partitions: 24}.
  kafkaSecret: ""
  scratch: 16Mi
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}

# A Job that trains on the first spectra to arrive, unless the registry has a model. The services wait for it.
firstModel:
  enabled: true
  spectra: 1000  # The fewest to start with.
  options: {}
  kafkaSecret: ""
  scratch: 20Gi
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}

# A CronJob that adds a version trained on recent spectra.
retrain:
  enabled: false
  schedule: 0 12 * * *
  timeZone: Etc/UTC
  options:
    since: 24h
    promote: false  # If true, a version that is unfit or much worse is still refused, and the Job fails.
  kafkaSecret: ""
  scratch: 20Gi
  resources:
    requests: {cpu: 1, memory: 2Gi}
    limits: {cpu: 2, memory: 4Gi}

# An idle pod for `kubectl exec`, which can write to the registry: promote, roll back, train, replay.
admin:
  enabled: true
  kafkaSecret: ""
  scratch: 20Gi
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: 2, memory: 4Gi}

# These two need the Prometheus Operator. `labels` are those by which it selects them.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: ""  # Where your copy of docs/runbook.md is.
  disabled: []  # Names of alerts.
  overrides: {}  # Such as {NoveltyBrokerLagging: {for: 30m, labels: {severity: warning}}}.

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  viewerFrom: []  # With none, only `kubectl port-forward` reaches the viewer.
  extraEgress: []  # DNS, the ports of kafka.bootstrap and the bucket's port are open already.

# Scales serve on its lag, in place of serve.replicas. It needs KEDA.
keda:
  enabled: false
  minReplicas: 2
  maxReplicas: 12
  lagThreshold: 10000  # Waiting spectra for each instance.
  triggerAuthentication: ""  # The name of an existing one, if Kafka needs credentials.

# For every pod.
serviceAccount:
  annotations: {}  # Such as a cloud role that can reach the bucket.
podAnnotations: {}
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
nodeSelector: {}
tolerations: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

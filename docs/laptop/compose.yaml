# The broker on one machine, with no passwords and every port on loopback. See ../deployment.md.
name: novelty-broker

x-broker: &broker
  image: novelty-broker:laptop
  pull_policy: never
  read_only: true
  init: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  restart: on-failure
  environment:
    NOVELTY_BROKER_BOOTSTRAP: kafka:19092
  volumes: [models:/models]
  depends_on:
    topics: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/localhost/19092"]
      interval: 2s
      retries: 60

  topics:
    <<: *broker
    build: ../..
    pull_policy: build
    command: [topics, create, --partitions=4, --retention-days=1]
    depends_on:
      kafka: {condition: service_healthy}

  first-model:
    <<: *broker
    entrypoint: [python, -m, broker.image.first_model]
    command: [train, "1000"]

  serve:
    <<: *broker
    entrypoint: &after-first-model [sh, -ec, 'python -m broker.image.first_model wait; exec novelty-broker "$$@"', sh]
    command: [serve]

  watch:
    <<: *broker
    entrypoint: *after-first-model
    command: [watch]

  track:
    <<: *broker
    entrypoint: *after-first-model
    command: [track, --index=/state/index.sqlite]
    volumes: [models:/models, index:/state]

  viewer:
    <<: *broker
    command: [view, --host=0.0.0.0]
    ports: [127.0.0.1:8765:8765]

  survey:
    <<: *broker
    profiles: [simulate]
    entrypoint: [python]
    command: [/laptop/survey.py]
    volumes: [./survey.py:/laptop/survey.py:ro]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../helm/monitoring/rules.yaml:/etc/prometheus/rules.yaml:ro

volumes:
  kafka:
  models:
  index:

# The whole stack on one machine, fed by a simulated stream. See docs/deploying.md.
name: stream-logit

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-stream-logit: &stream-logit
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s

x-patience: &patience
  start_period: 2m
  start_interval: 2s
  interval: 30s
  timeout: 15s

services:
  kafka:
    <<: *confined
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Containers connect to kafka:9092, and programs on this machine to 127.0.0.1:9092.
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,OUTSIDE://:9094
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # A group needs offsets and transactions, whose defaults demand three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9094"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server=kafka:9092, --list]

  # The learner refuses a topic that does not exist. Six partitions allow up to six workers.
  topic:
    <<: *confined
    image: apache/kafka:4.4.0
    restart: "no"
    command:
      - /opt/kafka/bin/kafka-topics.sh
      - --bootstrap-server=kafka:9092
      - --create
      - --if-not-exists
      - --topic=events
      - --partitions=6
      - --config=retention.ms=86400000
    depends_on:
      kafka: {condition: service_healthy}

  learner:
    <<: *stream-logit
    command: [run, "kafka://kafka:9092/events"]
    environment:
      STREAM_LOGIT_STATE: /var/lib/stream-logit/state
      STREAM_LOGIT_DEAD_LETTER: kafka://kafka:9092/dead-letters
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["state:/var/lib/stream-logit"]
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/readyz")
    depends_on:
      topic: {condition: service_completed_successfully}

  # It starts last, so that the dashboards show the stream from its first event.
  producer:
    <<: *stream-logit
    command: [demo, --send, "kafka://kafka:9092/events", --rate=200]
    depends_on:
      learner: {condition: service_healthy}
      prometheus: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    environment:
      # No accounts, and so no default password. Whoever reaches the port may look.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/posterior-drift.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/stream-logit.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/stream-logit.yaml:ro
      - ./grafana/posterior-drift.json:/etc/grafana/dashboards/posterior-drift.json:ro
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  kafka:
  state:
  prometheus:

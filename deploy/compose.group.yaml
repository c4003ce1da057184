# On top of compose.yaml: three workers that learn one model.
services:
  learner:
    command: [run, "kafka://kafka:9092/events", --group, demo]
    scale: 3
    # Docker picks a free port for each worker.
    ports: !override ["127.0.0.1::8000"]
    # A state folder serves one process. A worker's can be in memory, as it recovers from Kafka.
    environment:
      STREAM_LOGIT_STATE: /tmp/state
    volumes: !reset []

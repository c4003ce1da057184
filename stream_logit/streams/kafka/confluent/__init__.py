"""The client protocols on confluent-kafka."""

#!/bin/sh
# From a file to a topic, through the model, to a topic of scores. `make broker` starts a Kafka.
set -eu
kafka="kafka://${1:-127.0.0.1:9092}"

stream-logit send "$(dirname "$0")/payments.csv" "$kafka/payments"
stream-logit run "$kafka/payments" --output "$kafka/payment-scores" --state payments-topic --exit-at-end
stream-logit inspect payments-topic

"""Many workers that learn one model, with Kafka as their only group."""

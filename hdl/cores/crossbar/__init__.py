"""The digital half of the recognizer whose counters are a crossbar of memristors."""

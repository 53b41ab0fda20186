# Learns sequences of up to 64 symbols from one showing. Each symbol has four columns, and up to 128 contexts.
encoder: {kind: symbol, buckets: 64, width: 4}
memory:
  cells: 32
  segments: 128
  synapses: 4
  activation: 4
  matching: 4
  context: winners
  bits: 5
  initial: 31
  connected: 1
  increment: 31
  punishment: 1
# Any symbol that was not predicted sounds the alarm.
alarm: {short_steps: 1, long_steps: 0, margin: 0, quiet_steps: 0, warm_up: 0}

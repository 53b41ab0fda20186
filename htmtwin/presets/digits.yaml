# The learning recognizer for 28×28 digits, sized for an ECP5-25K.
image: {height: 28, width: 28, bits: 8}
classes: 10
preprocess: {aspect: sqrt, deskew: true}
pooler: {kind: coincidence, patch: 5, branches: [16, 16], novelty: [6, 2], window: 6, stride: 3, border: 2}
memory: {bits: 6, margin: 400}
matcher: {kind: sum}
training: {epochs: 30, distortion: 0.7}
hardware: {lanes: 14}

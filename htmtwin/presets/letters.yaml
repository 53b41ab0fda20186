# The learning recognizer for the 28 Arabic letters, sized for an ECP5-85K.
preset: digits
image: {height: 32, width: 32}
classes: 28
preprocess: {ink: 0.16, fill: 0.8125, aspect: sqrt, centre: box, deskew: false}
pooler: {threshold: 0.25, window: 8, stride: 4, border: 0}
memory: {bits: 8, margin: 1000}
training: {epochs: 60, distortion: 1}
hardware: {lanes: 16}

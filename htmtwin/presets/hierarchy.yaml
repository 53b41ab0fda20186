# Two levels of overlapping Zeta-1 nodes under an RBF SVM. Settings were chosen on validation splits.
image: {height: 32, width: 32, bits: 8}
classes: 10
preprocess: {ink: 0.15, fill: 0.875, aspect: sqrt, centre: box}
hierarchy:
  levels:
    "1": # 16×16 nodes, each over 5×5 pixels
      field: 5
      step: 2
      normalize: true
      blank: 0.13
      centring: 0.9
      max_distance: 0.2
      coincidences: 256
      sigma: 0.3
      groups: 32
      evenness: 3
      regions: 5
      power: 0.4
    "2": # 8×8 nodes, each over 3×3 nodes of level 1
      field: 3
      step: 2
      spacing: 2
      blur: 0.6
      normalize: true
      blank: 0.04
      max_distance: 2
      coincidences: 2048
      combine: gaussian
      sigma: 0.28
      sweeps: [rotation, zoom, shear, stretch]
      transition_memory: 2
      groups: 256
      evenness: 3
      regions: 3
      power: 0.4
  components: 384
  size_weight: 0.2
  views: 6
  top: {kind: svm, c: 10, gamma: 0.25}

version: 1
image: {height: 50, width: 50, bits: 8}
classes: 10
preprocess: {content: auto, ink: 0.25, fill: 1.0, aspect: stretch, centre: box, 
    deskew: false, binarize: true}
hierarchy:
  levels:
    '1':
      field: 5
      step: 5
      spacing: 1
      blur: 0.0
      normalize: false
      blank: 0.0
      centring: 0.0
      max_distance: 1.0
      coincidences: 1024
      sigma: 1.0
      combine: sum
      sweeps: [horizontal, vertical]
      sweep_images: 128
      sweep_frames: 12
      transition_memory: 1
      grouper: agglomerative
      groups: 16
      evenness: 10.0
      propagation: max
      regions: 0
      power: 1.0
    '2':
      field: 2
      step: 2
      spacing: 1
      blur: 0.0
      normalize: false
      blank: 0.0
      centring: 0.0
      max_distance: 0.0
      coincidences: 1024
      sigma: 1.0
      combine: sum
      sweeps: [horizontal, vertical]
      sweep_images: 128
      sweep_frames: 12
      transition_memory: 1
      grouper: agglomerative
      groups: 16
      evenness: 10.0
      propagation: max
      regions: 0
      power: 1.0
    '3':
      field: 2
      step: 2
      spacing: 1
      blur: 0.0
      normalize: false
      blank: 0.0
      centring: 0.0
      max_distance: 1.0
      coincidences: 1024
      sigma: 1.0
      combine: sum
      sweeps: [horizontal, vertical]
      sweep_images: 128
      sweep_frames: 12
      transition_memory: 1
      grouper: agglomerative
      groups: 16
      evenness: 10.0
      propagation: max
      regions: nodes
      power: 1.0
  components: 0
  size_weight: 0.0
  views: 0
  top: {kind: svm, c: 10.0, gamma: 1.0, support_vectors: 20000, coincidences: 
      4096}

# Asgari and Salehi's network. They state the binarised window, three levels, sigma, transition_memory, max_distance of
# levels 1 and 3, a 16 that is read here as the number of groups, and an RBF SVM on level 3 alone. The rest was chosen on
# a validation split of HODA's training digits.
image: {height: 50, width: 50, bits: 8}
classes: 10
preprocess: {fill: 0.76, aspect: sqrt, centre: mass, binarize: true}
hierarchy:
  levels:
    "1": # 25×25 nodes, each over 3×3 pixels
      field: 3
      step: 2
      max_distance: 1
      sigma: 1
      transition_memory: 1
      groups: 16
      sweep_images: 40
      sweep_frames: 4
      regions: 0
    "2": # 25×25 nodes, each over 2×2 nodes of level 1
      field: 2
      step: 1
      max_distance: 0
      coincidences: 64 # a low cap keeps out rare tuples, which blur their groups
      combine: product
      transition_memory: 1
      groups: 16
      sweep_images: 40
      sweep_frames: 4
      regions: 0
    "3": # the same again
      field: 2
      step: 1
      normalize: true
      max_distance: 1
      coincidences: 64
      combine: product
      transition_memory: 1
      groups: 16
      sweep_images: 40
      sweep_frames: 4
      regions: 6
      power: 0.3
  components: 0
  size_weight: 0
  views: 0
  top: {kind: svm, c: 10, gamma: 0.7}

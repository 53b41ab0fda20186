# The values that Asgari and Salehi state, on a literal tree whose nodes do not overlap. It reads much less well than
# hierarchy-paper, which differs only in what they leave open.
image: {height: 50, width: 50, bits: 8}
classes: 10
preprocess: {fill: 1, aspect: stretch, centre: box, binarize: true}
hierarchy:
  levels:
    "1": {field: 5, step: 5, max_distance: 1, sigma: 1, transition_memory: 1, groups: 16, sweep_frames: 12, regions: 0}
    "2": {field: 2, step: 2, max_distance: 0, transition_memory: 1, groups: 16, sweep_frames: 12, regions: 0}
    "3": {field: 2, step: 2, max_distance: 1, transition_memory: 1, groups: 16, sweep_frames: 12, regions: nodes}
  components: 0
  size_weight: 0
  views: 0
  top: {kind: svm, c: 10, gamma: 1}

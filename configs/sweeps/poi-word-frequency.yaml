# POI GCN's study of leaving out rare words and common ones.
model:
  name: poi
sweep:
  seeds: 3
  grid:
    text.min_count: [2, 5, 20, 50]
    text.max_share: [0.02, 0.1, 1]

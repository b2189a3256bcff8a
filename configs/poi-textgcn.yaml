# The POI paper's first comparison: TextGCN on the reviews, with the same 70/30 split.
model:
  name: textgcn
data:
  places: true
  test_share: 0.3

# The POI paper's high-frequency cut-off, which it lowers to as little as 1% of the places.
model:
  name: poi
text:
  max_share: 0.02

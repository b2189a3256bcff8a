# The POI paper's low-frequency cut-off, which it raises from 5 to as much as 100.
model:
  name: poi
text:
  min_count: 50

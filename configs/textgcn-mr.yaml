# TextGCN's settings for MR: in one-sentence reviews, stop words and rare words carry the sentiment.
model:
  name: textgcn
text:
  stop_words: none
  min_count: 1

"""The linear model: a one-versus-rest SVM on TF-IDF vectors."""

"""The commands' stages: build, train, predict and sweep."""

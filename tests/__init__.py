"""A regular package, or the tests package that ltp-core installs would shadow it."""

"""Read a user's files into validated Arrow shards of documents.

`ingest.ingest_corpus` is the entry point. It runs these steps:

1. `sources` expands a file, directory or glob into independently readable sources.
2. `formats` parses each source into raw batches, and `reader` validates and normalizes them.
3. `shards` writes the rows to scratch storage in shards of about equal size.
4. `reviews` joins a table of reviews to the rows, if the corpus is a table of places.
"""

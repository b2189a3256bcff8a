"""Format-independent file access: listing, decompression, decoding and the hash shuffle."""

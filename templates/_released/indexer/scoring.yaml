# What the first release's scorers share.
include: [../../indexer/scoring.yaml]
define:
  # They find a key by a 32-bit count of words.
  table_matches: has_own_table and size(cache, 0) * cache_stride <= 2**34 - page_bytes

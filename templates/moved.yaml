# Where files of earlier releases lie now, for users' copies of shipped operators, which still name the old places.
# An entry is a folder, or a file without its ending. The first entry that matches is used.
lib/indexer/sift: indexer/prefilter
# The first release's scorers are thread code. No shipped operator uses their helpers, which stay as they were.
lib/indexer/cache: _released/indexer/cache
lib/indexer/fragments: _released/indexer/fragments
lib/indexer/lookup: _released/indexer/lookup
lib/indexer/scoring: _released/indexer/scoring
lib/indexer/staged: _released/indexer/staged
lib/indexer/stream: _released/indexer/stream
lib/indexer: indexer
lib/sampling: sampling
lib/scores: moe/scores
topk_topp_mask/filters: sampling/filters

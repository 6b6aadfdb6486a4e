# Where files of earlier releases lie now, for users' copies of shipped operators, which still name the old places.
# An entry is a folder, or a file without its ending. The first entry that matches is used.
lib/indexer/sift: indexer/prefilter
lib/indexer: indexer
lib/sampling: sampling
lib/scores: moe/scores
topk_topp_mask/filters: sampling/filters

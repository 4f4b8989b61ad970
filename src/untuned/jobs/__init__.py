"""Jobs on files: training, prediction, checkpoints and shards. Nothing here prints."""

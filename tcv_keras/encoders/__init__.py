"""Pretrained models: their files, the transformer, its tokenisers, and word vectors."""

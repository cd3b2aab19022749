"""TPGN's frozen word vectors: GloVe's, and each word's contexts."""

"""The trained models that ship with the package, one a folder, each with its card."""

DEFAULT_MODEL = "flickr8k_tpgn"
BEST_MODEL = "coco_tpgn_siglip"

"""The trained models that ship with the package, one a folder, each with its card."""

DEFAULT_MODEL = "coco_tpgn_siglip"
BEST_MODEL = DEFAULT_MODEL

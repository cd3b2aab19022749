"""Caption metrics, their confidence intervals, and COCO results files. Internal."""

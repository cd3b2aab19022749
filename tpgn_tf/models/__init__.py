"""The papers' models and their baselines, behind the interface in `captioner`. Internal."""

"""The trained models that ship with the package, one a folder, each with its card."""

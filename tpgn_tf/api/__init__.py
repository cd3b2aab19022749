"""What `import tpgn_tf` offers, and the binaries call."""

"""TPGN and its autoencoder: "A Neural-Symbolic Approach to Design of CAPTCHA"."""

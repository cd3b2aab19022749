"""R-RNN: "The Syntactic Mechanism Behind Image Captioning"."""

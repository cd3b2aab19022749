"""Pretrains TPGN's decoder as a sentence autoencoder, without photos (the paper's Fig. 3).

    tpgn pretrain --data_dir=DIR --run_dir=RUN [--preset=NAME] [--glove=FILE]

Continue with `tpgn train --init_from=RUN`. It reports how many validation words the autoencoder
gets right, beside the same figure with z shuffled between sentences.
"""

from tpgn_tf.experiments import command, train
from tpgn_tf.models.tpgn.config import AUTOENCODER

_NOT_ITS_OWN = {"architecture", "use_image", "image_dropout", "image_start", "units", "select_by"}
_NOT_ITS_OWN |= {"objective", "samples", "candidates", "baseline", "entropy", "neighbours"}
_NOT_ITS_OWN |= {"beam_size", "length_penalty"}


def main(_: list[str]) -> None:
    train.main(_, architecture=AUTOENCODER, select_by="loss")


if __name__ == "__main__":
    command.run(main, set_up=lambda argv: train.set_up(argv, _NOT_ITS_OWN))
